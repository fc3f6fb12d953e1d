#include "storage/source_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <ctime>

#include "base/error.h"

namespace fw {
namespace {

// The coarsest clock that a file system stamps with.
constexpr double kTimestampGrainSeconds = 2;

// Shared reads block, one after another. Below this size, queueing them for the page cache is quicker.
constexpr uint64_t kSharedFromBytes = 64 << 10;

struct Cached {
  uint64_t pages, dirty, writeback, evicted, recently_evicted;
};

// cachestat(2), from Linux 6.5. Older kernels leave the answer zero.
Cached cached_pages(int fd) {
  constexpr long kCachestat = 451;
  std::array<uint64_t, 2> whole_file{};
  Cached cached{};
  syscall(kCachestat, fd, whole_file.data(), &cached, 0);
  return cached;
}

double age_in_seconds(const Timestamp& time) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return static_cast<double>(now.tv_sec - time.seconds) +
         static_cast<double>(now.tv_nsec - time.nanoseconds) / 1e9;
}

FileState current_state(int fd) {
  const std::optional<FileState> state = state_of(fd);
  if (!state) throw system_error(Kind::unreadable, "cannot read");
  return *state;
}

[[noreturn]] void fail_changed(const FileState& before, const FileState& now) {
  const char* how = now.links == 0           ? "vanished"
                    : now.size > before.size ? "grew"
                    : now.size < before.size ? "shrank"
                                             : "changed";
  fail(Kind::changed, "the source {} during the job; send it again once nothing is writing to it", how);
}

}  // namespace

// O_NONBLOCK, in case a FIFO has taken the file's place.
SourceFile::SourceFile(const SourceRoot& root, const std::string& path, const FileState& scanned,
                       SharedReads* shared)
    : fd_(root.open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY)) {
  if (!fd_ && errno == EWOULDBLOCK) fd_ = root.open(path, O_RDONLY);  // Samba has a lease.
  if (!fd_ && errno == ENOENT) fail_changed(scanned, {});
  if (!fd_) throw source_error(Kind::unreadable, "cannot open");
  opened_ = current_state(fd());
  if (!S_ISREG(opened_.mode) || opened_.size != scanned.size || opened_.mtime != scanned.mtime) {
    fail_changed(scanned, opened_);
  }

  // What is already in memory is quicker to copy than to read from the disk again.
  const Cached cached = cached_pages(fd());
  const bool warm = cached.pages * kBlockBytes >= opened_.size / 2 + 1;
  const double age = age_in_seconds(opened_.ctime);
  // Jobs can share a read only if a write after it must show.
  const bool shareable = age >= kTimestampGrainSeconds && opened_.size >= kSharedFromBytes;
  const int direct = warm || (shared != nullptr && !shareable) ? 0 : O_DIRECT;
  // Only the owner may spare the atime, and only some file systems have direct I/O.
  const auto take = [this](int flags) {
    return fcntl(fd(), F_SETFL, flags | O_NOATIME) == 0 || fcntl(fd(), F_SETFL, flags) == 0;
  };
  const bool is_direct = direct != 0 && take(direct);
  if (!is_direct) take(0);
  if (is_direct) shared_ = shared;
  if (!is_direct && shared != nullptr) posix_fadvise(fd(), 0, 0, POSIX_FADV_SEQUENTIAL);

  // A dirty page can be written again through a mapping without a new time. A direct read cleans it first.
  may_be_mapped_ = !is_direct && is_being_written(fd()).value_or(cached.dirty > 0);
  times_can_miss_a_write_ = std::abs(age) < kTimestampGrainSeconds || may_be_mapped_;
  settled_ = age >= kTimestampGrainSeconds && !may_be_mapped_;
}

std::optional<bool> is_being_written(int fd) {
  // These refuse a lease for reasons of their own.
  struct statfs found {};
  if (fstatfs(fd, &found) != 0) return std::nullopt;
  const auto type = static_cast<uint32_t>(found.f_type);
  if (type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC) return std::nullopt;
  // A writer that opens the file meanwhile sends a signal. This one is ignored.
  fcntl(fd, F_SETSIG, SIGURG);
  if (fcntl(fd, F_SETLEASE, F_RDLCK) != 0) return errno == EAGAIN ? std::optional(true) : std::nullopt;
  fcntl(fd, F_SETLEASE, F_UNLCK);
  return false;
}

void SourceFile::read_shared(const DiskRequest& request) const {
  if (const int error = shared_->read(opened_, request))
    throw system_error(Kind::unreadable, "cannot read", error);
}

void SourceFile::confirm_unchanged() const {
  const FileState now = current_state(fd());
  if (!now.unchanged_since(opened_)) fail_changed(opened_, now);
}

void SourceFile::confirm_content(const Digest& digest, const std::stop_token& stop) const {
  confirm_unchanged();
  if (times_can_miss_a_write_ &&
      file_digest(digest_extents(fd(), opened_.size, stop), opened_.size) != digest) {
    fail_changed(opened_, current_state(fd()));
  }
}

}  // namespace fw
