#include "base/fd.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"

namespace fw {

Fd::~Fd() {
  const int cause = errno;  // Unwinding must not change the error that is being reported.
  if (number_ >= 0) ::close(number_);
  errno = cause;
}

Wakeup::Wakeup() : fd_(check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), Kind::internal, "eventfd")) {}

void Wakeup::raise() const {
  eventfd_write(fd_.get(), 1);
}

void Wakeup::clear() const {
  eventfd_t count = 0;
  eventfd_read(fd_.get(), &count);
}

bool wait_for(std::span<pollfd> watched, Deadline deadline) {
  int timeout_ms = -1;
  if (deadline != kNever) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    timeout_ms = static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX));
  }
  const int ready = ::poll(watched.data(), watched.size(), timeout_ms);
  if (ready < 0 && errno != EINTR) throw system_error(Kind::internal, "poll");
  return ready != 0;
}

bool wait_for(pollfd watched, Deadline deadline) {
  return wait_for(std::span(&watched, 1), deadline);
}

std::pair<Fd, Fd> make_pipe(int flags) {
  std::array<int, 2> ends{};
  check(pipe2(ends.data(), O_CLOEXEC | flags), Kind::internal, "pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

void set_nonblocking(int fd) {
  check(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK), Kind::internal, "fcntl");
}

size_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace fw
