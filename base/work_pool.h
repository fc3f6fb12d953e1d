// Threads for calls that block. They start on demand, so a small job pays for few.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace fw {

class WorkPool {
 public:
  explicit WorkPool(size_t most_threads) : most_threads_(most_threads) {}
  ~WorkPool() { stop(); }

  // The task must not throw.
  void post(std::function<void()> task);

  // Calls work(0) to work(count - 1) on the pool and on this thread, `grain` at a time. Returns when all
  // have ended, and rethrows the first exception.
  void for_each(size_t count, size_t grain, const std::function<void(size_t)>& work);

  // Waits for the tasks that are running. Those that have not started, and later ones, are dropped.
  void stop();

 private:
  void serve();

  const size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool stopped_ = false;
};

// The processors that this process may run on.
unsigned usable_cores();

}  // namespace fw
