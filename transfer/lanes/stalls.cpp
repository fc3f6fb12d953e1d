#include "transfer/lanes/stalls.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace fw {
namespace {

constexpr std::chrono::milliseconds kReadingInterval{500};

// Enough of each end's time to compare, and how much of ours may pass before the other end counts as stuck.
constexpr double kComparableSeconds = 0.4;
constexpr double kUnansweredSeconds = 2;

}  // namespace

std::string_view name_of(Stall stall) {
  constexpr std::array kNames{"disk", "link", "peer", "cpu", "cap", "idle", "writer"};
  return kNames.at(static_cast<size_t>(stall));
}

void StallTimes::add(const StallTimes& more) {
  std::transform(seconds.begin(), seconds.end(), more.seconds.begin(), seconds.begin(), std::plus());
}

double StallTimes::total() const {
  return std::accumulate(seconds.begin(), seconds.end(), 0.0);
}

void StallSheet::add_ours(const StallTimes& times) {
  const std::lock_guard lock(mutex_);
  ours_unsettled_.add(times);
  if (2 * (times[Stall::disk] + times[Stall::cap]) > times.total()) last_excused_ = Clock::now();
  if (ours_unsettled_.total() >=
      (theirs_unsettled_.total() >= kComparableSeconds ? kComparableSeconds : kUnansweredSeconds))
    settle();
}

void StallSheet::add_theirs(const StallTimes& times) {
  const std::lock_guard lock(mutex_);
  theirs_unsettled_.add(times);
  if (2 * (times[Stall::idle] + times[Stall::writer] + times[Stall::cap]) > times.total())
    last_excused_ = Clock::now();
  if (std::min(ours_unsettled_.total(), theirs_unsettled_.total()) >= kComparableSeconds) settle();
}

void StallSheet::close() {
  const std::lock_guard lock(mutex_);
  settle();
}

void StallSheet::settle() {
  StallTimes ours = std::exchange(ours_unsettled_, {});
  const StallTimes theirs = std::exchange(theirs_unsettled_, {});
  ours_.add(ours);
  theirs_.add(theirs);
  const double scale = theirs.total() > 0 ? ours.total() / theirs.total() : 0;
  const auto blame = [&](Stall cause, double seconds) {
    seconds = std::min(seconds, ours[Stall::peer]);
    ours[Stall::peer] -= seconds;
    ours[cause] += seconds;
  };
  // A sender with nothing to send is waiting for the receiver to compare, flush or name files.
  blame(Stall::disk, scale * theirs[Stall::idle]);
  blame(Stall::link, scale * theirs[Stall::peer]);
  ours[Stall::peer] += std::exchange(ours[Stall::idle], 0) + std::exchange(ours[Stall::writer], 0);
  totals_.add(ours);
}

StallTimes StallSheet::totals() {
  const std::lock_guard lock(mutex_);
  return totals_;
}

Deadline StallSheet::last_excused() {
  const std::lock_guard lock(mutex_);
  return last_excused_;
}

Bottleneck StallSheet::bottleneck(bool we_send) {
  const std::lock_guard lock(mutex_);
  if (ours_.total() <= 0) return {};
  const StallTimes& sender = we_send ? ours_ : theirs_;
  const StallTimes& receiver = we_send ? theirs_ : ours_;
  const Bottleneck worst = std::max<Bottleneck>(
      {{"link", "the link", totals_[Stall::link]},
       {"source_disk", "the source disk", sender[Stall::disk]},
       {"destination_disk", "the destination disk",
        receiver[Stall::disk] + std::min(receiver[Stall::peer], sender[Stall::idle])},
       {"source_cpu", "the sender's CPU", sender[Stall::cpu]},
       {"destination_cpu", "the receiver's CPU", receiver[Stall::cpu]},
       {"writer", "the program that writes the frames", sender[Stall::writer]},
       {"rate_cap", "the rate cap", std::max(sender[Stall::cap], receiver[Stall::cap])}},
      [](const Bottleneck& left, const Bottleneck& right) { return left.share < right.share; });
  return {worst.name, worst.text, std::min(1.0, worst.share / ours_.total())};
}

Stopwatch::Stopwatch(size_t lanes)
    : lanes_(lanes),
      scheduler_figures_(open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC)),
      runnable_(runnable_seconds()),
      next_reading_(marked_ + kReadingInterval) {}

void Stopwatch::spent_on(Stall stall) {
  const Deadline before = std::exchange(marked_, Clock::now());
  times_[stall] += std::chrono::duration<double>(marked_ - before).count();
}

// On a processor or queued for one. Zero where the kernel does not say.
double Stopwatch::runnable_seconds() const {
  std::array<char, 96> text{};
  if (pread(scheduler_figures_.get(), text.data(), text.size() - 1, 0) <= 0) return 0;
  char* rest = nullptr;
  const uint64_t running = std::strtoull(text.data(), &rest, 10);
  return static_cast<double>(running + std::strtoull(rest, nullptr, 10)) / std::nano::den;
}

StallTimes Stopwatch::read() {
  next_reading_ = marked_ + kReadingInterval;
  StallTimes times = std::exchange(times_, {});
  const double before = std::exchange(runnable_, runnable_seconds());
  const double total = times.total();
  const double awake = std::exchange(times[Stall::cpu], 0);
  const double cpu = runnable_ > 0 ? std::clamp(runnable_ - before, 0.0, total) : awake;
  if (cpu <= awake) {
    // Only a disk can block a lane that is awake.
    times[Stall::disk] += awake - cpu;
  } else {
    // Some of what looked like sleep was a wait for a processor.
    for (double& seconds : times.seconds) seconds *= (total - cpu) / (total - awake);
  }
  times[Stall::cpu] = cpu;
  for (double& seconds : times.seconds) seconds /= lanes_;
  return times;
}

}  // namespace fw
