// Owned descriptors and handles, and waiting on them.
#pragma once

#include <poll.h>

#include <chrono>
#include <memory>
#include <span>
#include <utility>

namespace fw {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
inline constexpr Deadline kNever = Deadline::max();

template <auto Release>
struct Releaser {
  template <typename T>
  void operator()(T* handle) const {
    Release(handle);
  }
};

// A C library's object, with the function that frees it.
template <typename T, auto Release>
using Handle = std::unique_ptr<T, Releaser<Release>>;

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Fd();

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// Lets any thread wake one that sleeps in wait_for().
class Wakeup {
 public:
  Wakeup();
  void raise() const;
  void clear() const;
  pollfd watch() const { return {fd_.get(), POLLIN, 0}; }

 private:
  Fd fd_;
};

// Returns false if the deadline came first. May return true early, so callers loop.
bool wait_for(std::span<pollfd> watched, Deadline deadline = kNever);
bool wait_for(pollfd watched, Deadline deadline = kNever);

// The end to read, and the end to write.
std::pair<Fd, Fd> make_pipe(int flags = 0);

void set_nonblocking(int fd);

// Raises the limit on open files as far as it goes, and returns it.
size_t raise_descriptor_limit();

}  // namespace fw
