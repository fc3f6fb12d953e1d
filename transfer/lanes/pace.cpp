#include "transfer/lanes/pace.h"

namespace fw {
namespace {

// A thread wakes late. This much unused time can be made up, and it is also the longest burst.
constexpr std::chrono::milliseconds kSlack{20};

constexpr std::chrono::milliseconds kLookAgain{5};

}  // namespace

Deadline RateCap::book(uint64_t bytes) {
  const uint64_t limit = rate();
  if (limit == 0) return {};
  const std::lock_guard lock(mutex_);
  return booked_until_ = std::max(booked_until_, Clock::now() - kSlack) +
                         std::chrono::nanoseconds(bytes * std::nano::den / limit);
}

bool Pace::Turn::wait(uint64_t bytes) {
  if (!number_ && pace_.too_far_ahead && pace_.too_far_ahead()) {
    due_ = Clock::now() + kLookAgain;
    return false;
  }
  const std::lock_guard lock(pace_.mutex_);
  std::deque<uint64_t>& line = pace_.line_;
  std::optional<Deadline>& front_due = pace_.front_due_;
  if (!number_) {
    number_ = pace_.cleared_ + line.size();
    line.push_back(bytes);
  }
  // Any lane moves the line on. The others wake at the same moment, and find that they have been cleared.
  for (; pace_.cleared_ <= *number_; ++pace_.cleared_, line.pop_front(), front_due.reset()) {
    if (!front_due) {
      front_due = std::max(pace_.own_.book(line.front()),
                           pace_.common_ != nullptr ? pace_.common_->book(line.front()) : Deadline());
    }
    if ((due_ = *front_due) > Clock::now()) return false;
  }
  due_ = kNever;
  return true;
}

}  // namespace fw
