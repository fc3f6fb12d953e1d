#include "client/copy/job.h"

#include "base/text.h"
#include "client/output/report.h"

namespace fw {
namespace {

constexpr std::chrono::milliseconds kFirstPause{50};
constexpr std::chrono::milliseconds kLongestPause{3000};
constexpr auto kHealthySession = 3 * kSilenceLimit;
constexpr int kMostFruitlessSessions = 10;

// Decides whether to reconnect, and waits. The time allowed starts again whenever the job gets further.
class Patience {
 public:
  Patience(double seconds, Console& console, std::stop_token stop)
      : seconds_(seconds), console_(console), stop_(std::move(stop)) {}

  void wait_or_give_up(const Error& cause, uint64_t reached) {
    // A service that has just come back may not have its storage mounted yet.
    const bool passing = cause.kind() == Kind::peer_lost || cause.kind() == Kind::no_connection ||
                         (cause.kind() == Kind::refused && furthest_ > 0);
    if (!passing) throw Error(cause);
    // A session can be well for hours, comparing what is there, and get no further.
    const bool was_well =
        Clock::now() - retried_ > kHealthySession && ++long_sessions_ <= kMostFruitlessSessions;
    if (!furthest_ || reached > *furthest_ || was_well) {
      if (reached > furthest_) long_sessions_ = 0;
      furthest_ = std::max(reached, furthest_.value_or(0));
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
    retried_ = Clock::now();
  }

 private:
  const double seconds_;
  Console& console_;
  const std::stop_token stop_;
  std::optional<uint64_t> furthest_;
  Deadline deadline_;
  Deadline retried_ = Clock::now();
  int long_sessions_ = 0;
  std::chrono::milliseconds pause_{};
  std::string told_;
};

}  // namespace

void begin_job(const JobOptions& options, const Remote& remote, Summary& summary) {
  summary.encrypted = !options.unencrypted;
  summary.dry_run = options.dry_run;
  summary.strict = options.strict;
  summary.shard = options.shard;
  const media::Selection& selection = options.scan.selection;
  summary.selective = selection.frames || !selection.excluded.patterns().empty();
  if (remote.by_ssh() && !options.key_file.empty() && options.also.empty())
    fail(Kind::usage, "--key is for a service; write fw://HOST/VOLUME/FOLDER, or drop it to go through ssh");
  require_writable_report(options.report_file);
}

pb::Request request_for(const JobOptions& options) {
  pb::Request request;
  request.set_unencrypted(options.unencrypted);
  request.mutable_options()->set_overwrite(options.overwrite);
  // A manifest needs the hash of a file that is already there too, and comparing reads it at both ends.
  request.mutable_options()->set_checksum(options.checksum || (options.examine.manifest && !options.dry_run));
  request.mutable_options()->set_read_back(options.read_back);
  request.mutable_options()->set_dry_run(options.dry_run);
  request.mutable_options()->set_shard(options.shard.has_value());
  return request;
}

ScanOptions scan_options_for(const JobOptions& options) {
  ScanOptions scan = options.scan;
  // The receiver writes the chain, with one more link than the source's has.
  if (options.examine.manifest)
    scan.selection.excluded.add(fmt::format("**/{}/{}", mhl::kHistoryFolder, mhl::kChainName));
  return scan;
}

ExamineOptions examine_options_for(const JobOptions& options) {
  ExamineOptions examine = options.examine;
  if (examine.manifest || !options.report_file.empty()) examine.hash = examine.algorithm();
  if (options.dry_run) examine.manifest = false;
  return examine;
}

void persist(const std::function<void()>& session, const std::function<uint64_t()>& reached,
             double retry_seconds, const Dialler& dialler, Console& console, Summary& summary,
             const std::stop_token& stop) {
  for (Patience patience(retry_seconds, console, stop);; ++summary.reconnections) {
    try {
      return session();
    } catch (const Error& error) {
      // A service that was never reached is more likely mistyped than restarting.
      if (!summary.transport && summary.reconnections == 0 && !dialler.was_put_off()) throw;
      patience.wait_or_give_up(error, reached());
    }
  }
}

}  // namespace fw
