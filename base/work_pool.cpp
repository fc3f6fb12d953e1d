#include "base/work_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

namespace fw {
namespace {

// Shared, since a helper may start only after the others have done everything and for_each has returned.
struct Sweep {
  Sweep(size_t items, size_t step, const std::function<void(size_t)>& each)
      : count(items), grain(step), work(each), left(items) {}

  void run() {
    for (size_t first = 0; (first = next.fetch_add(grain)) < count;) {
      const size_t end = std::min(count, first + grain);
      std::exception_ptr thrown;
      try {
        for (size_t index = first; index < end; ++index) work(index);
      } catch (...) {
        thrown = std::current_exception();
      }
      const std::lock_guard lock(mutex);
      if (!failure) failure = std::move(thrown);
      if ((left -= end - first) == 0) finished.notify_all();
    }
  }

  const size_t count;
  const size_t grain;
  const std::function<void(size_t)>& work;
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::condition_variable finished;
  size_t left;
  std::exception_ptr failure;
};

}  // namespace

void WorkPool::post(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    if (stopped_) return;
    if (tasks_.size() >= idle_ && threads_.size() < most_threads_) threads_.emplace_back([this] { serve(); });
    tasks_.push_back(std::move(task));
  }
  posted_.notify_one();
}

void WorkPool::for_each(size_t count, size_t grain, const std::function<void(size_t)>& work) {
  if (count == 0) return;
  const auto sweep = std::make_shared<Sweep>(count, grain, work);
  for (size_t helpers = std::min(most_threads_, (count - 1) / grain); helpers > 0; --helpers) {
    post([sweep] { sweep->run(); });
  }
  sweep->run();
  std::unique_lock lock(sweep->mutex);
  sweep->finished.wait(lock, [&] { return sweep->left == 0; });
  if (sweep->failure) std::rethrow_exception(std::exchange(sweep->failure, nullptr));
}

void WorkPool::stop() {
  std::deque<std::function<void()>> dropped;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    dropped.swap(tasks_);
  }
  posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void WorkPool::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    posted_.wait(lock, [this] { return stopped_ || !tasks_.empty(); });
    --idle_;
    if (stopped_) return;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    task = nullptr;  // What it holds may block in its destructor.
    lock.lock();
  }
}

unsigned usable_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return std::thread::hardware_concurrency();
  return CPU_COUNT(&allowed);
}

}  // namespace fw
