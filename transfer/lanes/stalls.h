// Where a job's time goes. Each lane times itself, the two ends swap their figures, and both name the same
// bottleneck.
#pragma once

#include <array>
#include <mutex>
#include <string_view>

#include "base/fd.h"

namespace fw {

// A lane knows only that it waits for the other end (`peer`), or has been given nothing to send: by the
// receiver (`idle`), or because the next frame is unfinished (`writer`).
// `link` is worked out: it is the time for which each end waits for the other.
enum class Stall : uint8_t { disk, link, peer, cpu, cap, idle, writer };

// The ones that are shown.
inline constexpr std::array kStalls{Stall::disk, Stall::link, Stall::peer, Stall::cpu, Stall::cap};
std::string_view name_of(Stall stall);

// Seconds, averaged over a job's lanes.
struct StallTimes {
  double& operator[](Stall stall) { return seconds.at(static_cast<size_t>(stall)); }
  double operator[](Stall stall) const { return seconds.at(static_cast<size_t>(stall)); }
  void add(const StallTimes& more);
  double total() const;

  std::array<double, 7> seconds{};
};

struct Bottleneck {
  std::string_view name;  // Such as "destination_disk". Empty if nothing was timed.
  std::string_view text;
  double share = 0;  // Of the job's time.
};

// One end's account of a job. Any thread may use it.
class StallSheet {
 public:
  void add_ours(const StallTimes& times);
  void add_theirs(const StallTimes& times);

  // Accounts for what still awaits the other end's figures. Call it when a session has ended.
  void close();

  // What held this end up. Each figure only grows.
  StallTimes totals();
  Bottleneck bottleneck(bool we_send);

  // When this end's disk or a cap last accounted for most of the time, or files were being compared.
  Deadline last_excused();

 private:
  void settle();

  std::mutex mutex_;
  StallTimes ours_unsettled_;
  StallTimes theirs_unsettled_;
  StallTimes ours_;
  StallTimes theirs_;
  StallTimes totals_;
  Deadline last_excused_;
};

// Times one lane, on its own thread.
class Stopwatch {
 public:
  explicit Stopwatch(size_t lanes);

  // The time since the last call was spent on this. Being awake is `cpu`.
  void spent_on(Stall stall);

  Deadline next_reading() const { return next_reading_; }
  bool is_due() const { return marked_ >= next_reading_; }
  StallTimes read();

 private:
  double runnable_seconds() const;

  const size_t lanes_;
  const Fd scheduler_figures_;
  double runnable_;
  Deadline marked_ = Clock::now();
  Deadline next_reading_;
  StallTimes times_;
};

}  // namespace fw
