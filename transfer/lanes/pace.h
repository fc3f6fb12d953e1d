// What holds a job back on purpose: rate caps, and its share of the disk. Any thread may use these.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>

#include "base/fd.h"

namespace fw {

class RateCap {
 public:
  void set(uint64_t bytes_a_second) { rate_ = bytes_a_second; }  // 0 lifts it.
  uint64_t rate() const { return rate_.load(std::memory_order_relaxed); }

  // Returns when these bytes may pass, after all that were booked before them.
  Deadline book(uint64_t bytes);

 private:
  std::atomic<uint64_t> rate_ = 0;
  std::mutex mutex_;
  Deadline booked_until_;
};

// One job's. It books one parcel at a time, so jobs share a common cap equally however many lanes each has.
class Pace {
 public:
  // One lane's place in the job's line.
  class Turn {
   public:
    explicit Turn(Pace& pace) : pace_(pace) {}

    // Ask again for the same parcel until it may pass, and then call passed().
    bool may_pass(uint64_t bytes) { return (!number_ && !pace_.capped()) || wait(bytes); }
    void passed() { number_.reset(); }

    // When to ask again, if a parcel is being held back.
    Deadline due() const { return due_; }

   private:
    bool wait(uint64_t bytes);

    Pace& pace_;
    std::optional<uint64_t> number_;
    Deadline due_ = kNever;
  };

  explicit Pace(uint64_t bytes_a_second = 0, RateCap* common = nullptr) : common_(common) {
    own_.set(bytes_a_second);
  }

  // The most parcels that the job's lanes together may have at the disk.
  std::atomic<uint32_t> disk_depth = UINT32_MAX;

  // If set before the lanes start, parcels wait while it says so.
  std::function<bool()> too_far_ahead;

 private:
  bool capped() const {
    return too_far_ahead || own_.rate() != 0 || (common_ != nullptr && common_->rate() != 0);
  }

  RateCap own_;
  RateCap* const common_;
  std::mutex mutex_;
  std::deque<uint64_t> line_;  // The sizes of the parcels that wait.
  std::optional<Deadline> front_due_;
  uint64_t cleared_ = 0;
};

}  // namespace fw
