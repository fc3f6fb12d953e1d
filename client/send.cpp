#include "client/send.h"

#include <sys/stat.h>

#include "base/text.h"
#include "client/job.h"
#include "client/report.h"
#include "client/send_report.h"
#include "transfer/sender.h"

namespace fw {
namespace {

class Recorder final : public SendObserver {
 public:
  Recorder(const SourceTree& tree, Summary& summary)
      : tree_(tree), summary_(summary), in_sequence_(tree.entries.size()) {
    summary_.total = tree.files + tree.failed_files;
    summary_.failed = tree.failed_files;
    for (const Problem& problem : tree.problems) summary_.error(problem);
    for (const media::Clip& clip : tree.clips) {
      for (const Problem& gap : media::fold_gaps(clip)) summary_.warn(gap);
      if (clip.is_still) continue;
      for (const media::Frame frame : clip.sequence.frames) {
        in_sequence_[frame.file] = true;
        ++frames_;
        frame_bytes_ += tree.entries[frame.file].state.size;
      }
    }
  }

  // Any thread may call this.
  ProgressSample sample(const SendProgress& progress) const {
    return {progress.files_done, tree_.files, progress.bytes_done, tree_.bytes,
            frames_done_,        frames_,     frame_bytes_};
  }

  void on_settled(uint32_t id, Outcome outcome, const Error* error) override {
    if (error != nullptr) summary_.error(problem_with(tree_.local_path(id), *error));
    if (in_sequence_[id]) ++frames_done_;
    if (in_sequence_[id] && outcome == Outcome::sent) ++summary_.frames_sent;
    const FileState& state = tree_.entries[id].state;
    if (!S_ISREG(state.mode)) return;
    if (outcome == Outcome::would_send) {
      summary_.would_send.push_back(tree_.local_path(id));
      summary_.would_send_bytes += state.size;
    } else {
      ++(outcome == Outcome::sent      ? summary_.sent
         : outcome == Outcome::skipped ? summary_.skipped
                                       : summary_.failed);
    }
  }

 private:
  const SourceTree& tree_;
  Summary& summary_;
  std::vector<bool> in_sequence_;
  uint64_t frames_ = 0;
  uint64_t frame_bytes_ = 0;
  std::atomic<uint64_t> frames_done_ = 0;
};

// Runs sessions until the job is done, or is given up.
void carry(const SendOptions& options, const SourceTree& tree, SendJob& job, Dialler& dialler,
           Console& console, Summary& summary, const std::stop_token& stop) {
  RingShape ring = RingShape::for_job(tree.bytes + tree.files * kBlockBytes, options.lanes);
  if (options.dry_run) ring.lanes = 0;
  pb::Request request = request_for(options);
  request.set_total_files(tree.files);
  request.set_total_bytes(tree.bytes);

  const auto work = [&](Conversation& conversation, LaneSet& lanes) { job.run(conversation, lanes); };
  persist([&] { dialler.session(request, ring, work); },
          [&] { return job.progress().bytes_done + job.progress().files_done; }, options.retry_seconds,
          dialler, console, summary, stop);
}

}  // namespace

void send(const SendOptions& options, Console& console, Summary& summary, const std::stop_token& stop) {
  summary.encrypted = !options.unencrypted;
  summary.dry_run = options.dry_run;
  summary.strict = options.strict;
  summary.shard = options.shard;
  const Remote remote = Remote::parse(options.destination);
  if (remote.volume.empty())
    fail(Kind::usage, "'{}' names no volume; write fw://HOST[:PORT]/VOLUME/FOLDER", options.destination);
  require_writable_report(options.report_file);
  Dialler dialler(remote, load_key(options.key_file), options, console, summary, stop);
  dialler.limit_rate(options.bytes_a_second);

  SourceTree tree = scan(options.sources, scan_options_for(options), stop);
  if (options.shard) keep_share(tree, *options.shard);
  Examiner examiner(tree, examine_options_for(options), stop);
  if (const std::optional<std::string> refusal = io_uring_refusal())
    summary.warn(problem_with("", {Kind::unsupported, *refusal}));

  Recorder recorder(tree, summary);
  for (const Problem& problem : examiner.histories().missing()) summary.error(problem);
  SendJob job(examiner, recorder, !options.ignore_space);
  std::optional<Error> cause;
  try {
    const Console::Meter meter(console, [&] { return recorder.sample(job.progress()); });
    carry(options, tree, job, dialler, console, summary, stop);
  } catch (const Error& error) {
    cause = error;
  }
  summary.bytes_sent = job.progress().bytes_sent;
  summary.stop_clock();
  if (const std::optional<mhl::Sealed>& sealed = job.sealed()) {
    summary.generations = sealed->generations;
    for (const Problem& problem : sealed->errors) summary.error(problem);
  }
  report_on_frames(examiner, summary, cause ? &*cause : nullptr, options.destination, options.report_file,
                   stop);
  if (cause) throw Error(*cause);
}

}  // namespace fw
