// Attempts to connect that run at the same time, so that a dead path costs one wait and holds up no other.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "base/signals.h"

namespace fw {

template <typename Prize>
class Race {
 public:
  struct Entrant {
    std::optional<Prize> prize;
    Error error{Kind::no_connection, "no answer in time"};
    Deadline ended = kNever;
  };

  explicit Race(std::stop_token stop) : stop_(std::move(stop)) {}
  Race(const Race&) = delete;
  Race& operator=(const Race&) = delete;

  // Soft-iWARP connects inside one system call, which nothing cuts short. Such a thread is left behind.
  ~Race() {
    shared_->called_off.request_stop();
    std::unique_lock lock(shared_->mutex);
    const bool all_ended = shared_->changed.wait_for(lock, kWindDown, [&] { return shared_->running == 0; });
    lock.unlock();
    for (std::thread& thread : threads_) all_ended ? thread.join() : thread.detach();
  }

  // `attempt` may outlive the race, so it must own what it uses.
  void enter(std::function<Prize(const std::stop_token&)> attempt) {
    const std::lock_guard entering(shared_->mutex);
    threads_.emplace_back([shared = shared_, place = threads_.size(), run = std::move(attempt)] {
      Entrant entrant;
      try {
        entrant.prize = run(shared->called_off.get_token());
      } catch (const std::exception& exception) {
        entrant.error = as_error(exception);
      }
      entrant.ended = Clock::now();
      const std::lock_guard lock(shared->mutex);
      shared->has_winner |= entrant.prize.has_value();
      if (place < shared->entrants.size()) shared->entrants[place] = std::move(entrant);
      --shared->running;
      shared->changed.notify_all();
    });
    shared_->entrants.emplace_back();
    ++shared_->running;
  }

  // Each also returns once all have ended, says whether one has won, and throws interrupted.
  bool await_winner(Deadline deadline) { return await(deadline, true); }
  bool await_all(Deadline deadline) { return await(deadline, false); }

  // In the order of entry. What ends later is dropped.
  std::vector<Entrant> finish() {
    const std::lock_guard lock(shared_->mutex);
    return std::exchange(shared_->entrants, {});
  }

 private:
  static constexpr std::chrono::milliseconds kWindDown{500};

  struct Shared {
    std::mutex mutex;
    std::condition_variable_any changed;
    std::stop_source called_off;
    std::vector<Entrant> entrants;
    size_t running = 0;
    bool has_winner = false;
  };

  bool await(Deadline deadline, bool one_is_enough) {
    std::unique_lock lock(shared_->mutex);
    shared_->changed.wait_until(lock, stop_, deadline, [&] {
      return shared_->running == 0 || (one_is_enough && shared_->has_winner);
    });
    throw_if_interrupted(stop_);
    return shared_->has_winner;
  }

  const std::stop_token stop_;
  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::vector<std::thread> threads_;
};

}  // namespace fw
