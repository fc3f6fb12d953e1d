#include "transfer/send/convoy.h"

namespace fw {
namespace {

constexpr uint64_t kMostLeadBytes = 128 << 20;

// Time spent waiting for a job counts against it, and other time counts for it.
constexpr std::chrono::seconds kMostDelay{2};

// A lane that is held back asks again sooner than this.
constexpr std::chrono::milliseconds kStillWaiting{15};

}  // namespace

void Convoy::join(size_t job, std::shared_ptr<const SendProgress> progress) {
  const std::lock_guard lock(mutex_);
  members_[job].progress = std::move(progress);
}

void Convoy::leave(size_t job) {
  const std::lock_guard lock(mutex_);
  members_[job] = {.gone = true};
}

bool Convoy::is_too_far_ahead(size_t job) {
  const std::lock_guard lock(mutex_);
  const uint64_t position = members_[job].position();
  const auto by_position = [](const Member& a, const Member& b) { return a.position() < b.position(); };
  const uint64_t front = std::max_element(members_.begin(), members_.end(), by_position)->position();
  const Deadline now = Clock::now();
  bool wait = false;
  for (Member& other : members_) {
    if (other.position() + kMostLeadBytes / 2 > front) other.left_behind = false;
    if (other.gone || other.left_behind || other.position() + kMostLeadBytes > position) continue;
    const Clock::duration since = now - std::exchange(other.last_waited_for, now);
    other.delay_caused = since < kStillWaiting ? other.delay_caused + since
                                               : other.delay_caused - std::min(since, other.delay_caused);
    other.left_behind = other.delay_caused > kMostDelay;
    wait = true;
  }
  return wait;
}

}  // namespace fw
