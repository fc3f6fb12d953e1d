// Making files and folders durable, many at a time.
#pragma once

#include <atomic>
#include <span>

#include "base/fd.h"
#include "base/work_pool.h"

namespace fw {

// One mounted file system, as one job sees it.
class FileSystem {
 public:
  // Make it before writing: syncfs reports only the errors that come after its descriptor was opened.
  explicit FileSystem(int folder);

  // Whether it is one whose syncfs is known to flush everything and to report errors.
  bool flushes_whole() const { return flushes_whole_; }

  // Returns an errno, or 0.
  int flush_whole() const;

  // The errno of a failed flush_whole(). It names no file and is reported once, so after it nothing written
  // here can be trusted.
  int failure() const { return failure_; }

 private:
  mutable std::mutex mutex_;
  mutable std::atomic<int> failure_ = 0;
  Fd fd_;
  bool flushes_whole_ = false;
};

struct Flush {
  int fd;
  const FileSystem* file_system;
  int error = 0;
};

// Sets each one's `error`. A failed flush must not be tried again: the kernel reports it only once.
void flush_all(std::span<Flush> flushes, WorkPool& pool);

}  // namespace fw
