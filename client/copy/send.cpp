#include "client/copy/send.h"

#include <sys/stat.h>

#include "base/text.h"
#include "client/output/send_report.h"
#include "media/frames/review.h"
#include "transfer/sealing.h"
#include "transfer/send/sender.h"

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

  void on_sealed(const mhl::Sealed& sealed) override {
    summary_.generations = sealed.generations;
    for (const Problem& problem : sealed.errors) summary_.error(problem);
  }

 private:
  const SourceTree& tree_;
  Summary& summary_;
  std::vector<bool> in_sequence_;
  uint64_t frames_ = 0;
  uint64_t frame_bytes_ = 0;
  std::atomic<uint64_t> frames_done_ = 0;
};

// The sending of the sources to one destination.
class Delivery {
 public:
  Delivery(const JobOptions& options, const Remote& remote, Console& console, Summary& summary,
           const std::stop_token& stop, const Company& company)
      : options_(options),
        console_(console),
        summary_(summary),
        stop_(stop),
        company_(company),
        dialler_(remote, key_for(remote, options.key_file), options, console, summary, stop) {
    dialler_.limit_rate(options.bytes_a_second);
    if (examine_options_for(options).manifest) dialler_.will_seal();
  }

  void run() {
    if (company_.tree != nullptr) return send_tree(*company_.tree);
    if (!options_.follow.enabled) return send_tree(scan_sources(options_, stop_));
    const auto complain = [this](const Problem& problem) { console_.alarm(line_for(problem)); };
    follower_.emplace(options_.sources, scan_options_for(options_), options_.follow, complain, stop_);
    follow(*follower_);
    try {
      send_tree(follower_->final_tree());
    } catch (const Error& error) {
      // A refusal promises that nothing was written.
      if (error.kind() != Kind::refused || summary_.bytes_sent == 0) throw;
      throw Error(Kind::changed, error.what());
    }
  }

 private:
  void follow(Follower& follower) {
    const SendProgress& progress = follower.progress();
    const Console::Meter meter(console_, [&] {
      const Follower::Status status = follower.status();
      return ProgressSample{.bytes_done = progress.bytes_done,
                            .bytes = UINT64_MAX,
                            .frames_done = status.frames,
                            .following = true,
                            .playable_through = status.playable_through};
    });
    pb::Request request = request_for(options_);
    request.set_more_follows(true);
    try {
      // Waiting for the writer is progress too.
      carry(
          request, UINT64_MAX,
          [&](Conversation& conversation, LaneSet& lanes) { follower.run(conversation, lanes); },
          [&] { return progress.bytes_done + follower.status().idle_looks; });
    } catch (const Error&) {
      summary_.sent = follower.status().frames;
      summary_.bytes_sent = progress.bytes_sent;
      throw;
    }
    summary_.bytes_sent = progress.bytes_sent;
  }

  void send_tree(const SourceTree& tree) {
    Examiner examiner(tree, examine_options_for(options_), stop_);
    if (const std::optional<std::string> refusal = io_uring_refusal())
      summary_.warn(problem_with("", {Kind::unsupported, *refusal}));
    Recorder recorder(tree, summary_);
    for (const Problem& problem : examiner.histories().missing()) summary_.error(problem);
    const auto progress = std::make_shared<SendProgress>();
    SendJob job(examiner, recorder, !options_.ignore_space, progress);
    if (follower_) follower_->hand_over(tree, job);
    if (company_.convoy != nullptr) company_.convoy->join(company_.place, progress);

    pb::Request request = request_for(options_);
    request.set_total_files(tree.files);
    request.set_total_bytes(tree.bytes);
    std::optional<Error> cause;
    try {
      const Console::Meter meter(console_, [&] { return recorder.sample(*progress); });
      carry(
          request, tree.bytes + tree.files * kBlockBytes,
          [&](Conversation& conversation, LaneSet& lanes) { job.run(conversation, lanes); },
          [&] { return progress->bytes_done + progress->files_done; });
    } catch (const Error& error) {
      cause = error;
    }
    summary_.bytes_sent += progress->bytes_sent;
    summary_.stop_clock();
    if (examiner.options().manifest && !job.sealed() && !cause) summary_.warn(not_sealed());
    report_on_frames(examiner, summary_, cause ? &*cause : nullptr, options_.destination,
                     options_.report_file, stop_);
    if (cause) throw Error(*cause);
  }

  // Runs sessions until `work` is done, or is given up.
  void carry(const pb::Request& request, uint64_t payload_bytes,
             const std::function<void(Conversation&, LaneSet&)>& work,
             const std::function<uint64_t()>& reached) {
    RingShape ring = RingShape::for_job(payload_bytes, options_.lanes);
    if (options_.dry_run) ring.lanes = 0;
    const auto in_company = [&](Conversation& conversation, LaneSet& lanes) {
      if (company_.convoy != nullptr)
        lanes.gauges->pace.too_far_ahead = [this] {
          return company_.convoy->is_too_far_ahead(company_.place);
        };
      work(conversation, lanes);
    };
    persist([&] { dialler_.session(request, ring, in_company); }, reached, options_.retry_seconds, dialler_,
            console_, summary_, stop_);
  }

  const JobOptions& options_;
  Console& console_;
  Summary& summary_;
  const std::stop_token stop_;
  const Company company_;
  Dialler dialler_;
  std::optional<Follower> follower_;
};

}  // namespace

SourceTree scan_sources(const JobOptions& options, const std::stop_token& stop) {
  SourceTree tree = scan(options.sources, scan_options_for(options), stop);
  if (options.shard) keep_share(tree, *options.shard);
  return tree;
}

void require_local_sources(const JobOptions& options) {
  const bool leaves = Remote::looks_remote(options.destination);
  for (const std::string& source : options.sources) {
    // Beside a far destination, a colon is only part of a name.
    if (!(leaves ? source.starts_with(Remote::kScheme) : Remote::names_another_host(source))) continue;
    const char* cure = source != options.sources.front()
                           ? "the destination comes last, and --also adds another"
                       : leaves ? "run send on that host, or get it first"
                                : "fetch it with 'framewire get SOURCE FOLDER'";
    fail(Kind::usage, "'{}' is on another host, and send takes what is here; {}", source, cure);
  }
}

void send(const JobOptions& options, Console& console, Summary& summary, const std::stop_token& stop,
          const Company& company) {
  require_local_sources(options);
  const Remote remote = Remote::parse_folder(options.destination);
  begin_job(options, remote, summary);
  Delivery(options, remote, console, summary, stop, company).run();
}

}  // namespace fw
