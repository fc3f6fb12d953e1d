#include "client/send.h"

#include <sys/stat.h>

#include "base/text.h"
#include "client/dial.h"
#include "transfer/sender.h"

namespace fw {
namespace {

constexpr std::chrono::milliseconds kFirstPause{50};
constexpr std::chrono::milliseconds kLongestPause{3000};

class Recorder final : public SendObserver {
 public:
  Recorder(const SourceTree& tree, Summary& summary) : tree_(tree), summary_(summary) {
    summary_.total = tree.files + tree.failed_files;
    summary_.failed = tree.failed_files;
    for (const Problem& problem : tree.problems) summary_.error(problem);
  }

  void on_settled(uint32_t id, Outcome outcome, const Error* error) override {
    if (error != nullptr) summary_.error(problem_with(tree_.local_path(id), *error));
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
};

// Decides whether to reconnect, and waits. The time allowed starts again whenever the job gets further.
class Patience {
 public:
  Patience(double seconds, Console& console, std::stop_token stop)
      : seconds_(seconds), console_(console), stop_(std::move(stop)) {}

  void wait_or_give_up(const Error& cause, uint64_t reached) {
    if (cause.kind() != Kind::peer_lost && cause.kind() != Kind::no_connection) throw Error(cause);
    if (!furthest_ || reached > *furthest_) {
      furthest_ = reached;
      deadline_ =
          Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds_));
      pause_ = kFirstPause;
      told_.clear();
    }
    if (Clock::now() >= deadline_)
      fail(Kind::peer_lost, "{}; gave up, and the same command resumes", cause.what());
    if (std::exchange(told_, cause.what()) != cause.what()) {
      const double left = std::chrono::duration<double>(deadline_ - Clock::now()).count();
      console_.alarm(fmt::format("{}; reconnecting for up to {}", cause.what(), format_duration(left)));
    }
    wait_for(pollfd{-1, 0, 0}, std::min(deadline_, Clock::now() + pause_), stop_);
    pause_ = std::min(2 * pause_, kLongestPause);
  }

 private:
  const double seconds_;
  Console& console_;
  const std::stop_token stop_;
  std::optional<uint64_t> furthest_;
  Deadline deadline_;
  std::chrono::milliseconds pause_{};
  std::string told_;
};

pb::Request request_for(const SendOptions& options) {
  pb::Request request;
  request.set_unencrypted(options.unencrypted);
  request.mutable_options()->set_overwrite(options.overwrite);
  request.mutable_options()->set_checksum(options.checksum);
  request.mutable_options()->set_read_back(options.read_back);
  request.mutable_options()->set_dry_run(options.dry_run);
  return request;
}

}  // namespace

void send(const SendOptions& options, Console& console, Summary& summary, const std::stop_token& stop) {
  summary.encrypted = !options.unencrypted;
  summary.dry_run = options.dry_run;
  const Remote remote = Remote::parse(options.destination);
  if (remote.volume.empty())
    fail(Kind::usage, "'{}' names no volume; write fw://HOST[:PORT]/VOLUME/FOLDER", options.destination);
  Dialler dialler(remote, load_key(options.key_file), options, console, summary, stop);
  dialler.limit_rate(options.bytes_a_second);
  const SourceTree tree = scan(options.sources, options.scan, stop);
  if (const std::optional<std::string> refusal = io_uring_refusal())
    summary.warn(problem_with("", {Kind::unsupported, *refusal}));

  Recorder recorder(tree, summary);
  SendJob job(tree, recorder, !options.ignore_space);
  const SendProgress& progress = job.progress();
  const Console::Meter meter(console, [&] {
    return ProgressSample{progress.files_done, tree.files, progress.bytes_done, tree.bytes};
  });
  RingShape ring = RingShape::for_job(tree.bytes + tree.files * kBlockBytes, options.lanes);
  if (options.dry_run) ring.lanes = 0;

  pb::Request request = request_for(options);
  request.set_total_files(tree.files);
  request.set_total_bytes(tree.bytes);

  for (Patience patience(options.retry_seconds, console, stop);; ++summary.reconnections) {
    try {
      dialler.session(request, ring,
                      [&](Conversation& conversation, LaneSet& lanes) { job.run(conversation, lanes); });
      summary.bytes_sent = progress.bytes_sent;
      return;
    } catch (const Error& error) {
      summary.bytes_sent = progress.bytes_sent;
      // A service that was never reached is more likely mistyped than restarting.
      if (!summary.transport && summary.reconnections == 0 && !dialler.was_put_off()) throw;
      patience.wait_or_give_up(error, progress.bytes_done + progress.files_done);
    }
  }
}

}  // namespace fw
