// Lets the jobs that send one source to several receivers share each direct read of it.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "storage/disk_queue.h"
#include "storage/file_state.h"

namespace fw {

// The first job to want an extent reads it, and leaves a copy for the rest. The page cache would do the same,
// with more CPU and at the cost of all else that it holds. Any thread may use it.
class SharedReads {
 public:
  // More than one job may lead another by, with what it reads ahead.
  static constexpr size_t kMostKeptBytes = 384 << 20;

  explicit SharedReads(size_t jobs, size_t most_kept_bytes = kMostKeptBytes)
      : most_kept_bytes_(most_kept_bytes), jobs_(jobs) {}

  // Blocks, and returns an errno. `file` is the state in which the caller opened it; any later write to it
  // must show in its times.
  int read(const FileState& file, DiskRequest request);

  // One job will read no more.
  void leave();

 private:
  using Key = std::pair<Digest, uint64_t>;  // A file's identity, and an offset.
  struct Copy {
    explicit Copy(size_t jobs) : owed(jobs) {}

    size_t owed;  // To this many more jobs.
    std::mutex filling;
    std::vector<uint8_t> bytes;
  };

  std::shared_ptr<Copy> claim(const Key& key, size_t bytes);

  const size_t most_kept_bytes_;
  std::mutex mutex_;
  size_t jobs_;
  std::map<Key, std::shared_ptr<Copy>> copies_;
  std::deque<std::pair<Key, size_t>> latest_;  // With their sizes, oldest first.
  size_t latest_bytes_ = 0;
};

}  // namespace fw
