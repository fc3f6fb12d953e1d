#include "storage/flush.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <map>

#include "base/error.h"

namespace fw {
namespace {

// From here one syncfs is quicker than an fsync each. Below, it is not worth waiting for other programs'
// data.
constexpr size_t kFlushWholeFrom = 48;

}  // namespace

FileSystem::FileSystem(int folder)
    : fd_(check(openat(folder, ".", O_RDONLY | O_CLOEXEC), Kind::write_failed, "cannot open the folder")) {
  struct statfs found {};
  if (fstatfs(fd_.get(), &found) != 0) return;
  const auto type = static_cast<uint32_t>(found.f_type);
  flushes_whole_ =
      type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC || type == TMPFS_MAGIC;
}

int FileSystem::flush_whole() const {
  // syncfs writes the last metadata after it has emptied the drive's cache; the fsync empties it again.
  const std::lock_guard lock(mutex_);
  if (failure_ == 0 && (syncfs(fd_.get()) != 0 || fsync(fd_.get()) != 0)) failure_ = errno;
  return failure_;
}

void flush_all(std::span<Flush> flushes, WorkPool& pool) {
  std::map<const FileSystem*, std::vector<Flush*>> groups;
  for (Flush& flush : flushes) groups[flush.file_system].push_back(&flush);
  for (const auto& entry : groups) {
    const std::vector<Flush*>& group = entry.second;
    if (entry.first->failure() != 0 || (entry.first->flushes_whole() && group.size() >= kFlushWholeFrom)) {
      const int error = entry.first->flush_whole();
      for (Flush* flush : group) flush->error = error;
    } else {
      pool.for_each(group.size(), 1,
                    [&](size_t index) { group[index]->error = fsync(group[index]->fd) == 0 ? 0 : errno; });
    }
  }
}

}  // namespace fw
