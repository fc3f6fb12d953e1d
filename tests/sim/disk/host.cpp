// Hosts as they really are: each call is refused the way that Docker, NFS, ZFS or FUSE refuses it.
#include <fcntl.h>
#include <fmt/core.h>
#include <liburing.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <mutex>
#include <set>

#include "disk.h"

using namespace fw::sim;

namespace {

// Says so the first time, so that a test knows that the program met the lack.
bool lacks(std::string_view feature) {
  static std::mutex mutex;
  static auto* const kMet = new std::set<std::string_view>;
  if (disk_settings().text("lacks").find(feature) == std::string_view::npos) return false;
  const std::lock_guard lock(mutex);
  if (kMet->insert(feature).second) say(fmt::format("sim-disk: lacks {}", feature));
  return true;
}

bool refused(int fd, std::string_view feature, int error) {
  if (!is_simulated(fd) || !lacks(feature)) return false;
  errno = error;
  return true;
}

}  // namespace

int io_uring_queue_init(unsigned entries, io_uring* ring, unsigned flags) {
  return lacks("io_uring") ? -EPERM : NEXT(io_uring_queue_init)(entries, ring, flags);
}

int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  const auto argument = va_arg(rest, uintptr_t);
  va_end(rest);
  if (command == F_SETFL && (argument & O_DIRECT) && refused(fd, "direct", EINVAL)) return -1;
  return NEXT(fcntl)(fd, command, argument);
}

int openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const auto mode = va_arg(rest, mode_t);
  va_end(rest);
  if ((flags & O_TMPFILE) == O_TMPFILE && refused(folder, "tmpfile", EOPNOTSUPP)) return -1;
  if ((flags & O_DIRECT) && refused(folder, "direct", EINVAL)) return -1;
  return NEXT(openat)(folder, path, flags, mode);
}

int fallocate(int fd, int mode, off_t offset, off_t length) {
  return refused(fd, "fallocate", EOPNOTSUPP) ? -1 : NEXT(fallocate)(fd, mode, offset, length);
}

int renameat2(int from_folder, const char* from, int folder, const char* to, unsigned flags) noexcept {
  if (flags != 0 && refused(folder, "rename-flags", EINVAL)) return -1;
  return NEXT(renameat2)(from_folder, from, folder, to, flags);
}

int linkat(int from_folder, const char* from, int folder, const char* to, int flags) noexcept {
  return refused(folder, "links", EPERM) ? -1 : NEXT(linkat)(from_folder, from, folder, to, flags);
}

int flock(int fd, int operation) noexcept {
  return refused(fd, "locks", ENOLCK) ? -1 : NEXT(flock)(fd, operation);
}

int fstatfs(int fd, struct statfs* found) noexcept {
  const int result = NEXT(fstatfs)(fd, found);
  if (result == 0 && is_simulated(fd) && lacks("local-disk")) found->f_type = NFS_SUPER_MAGIC;
  return result;
}
