// What the file system says of an entry.
#pragma once

#include <cstdint>
#include <optional>

#include "storage/digest.h"

namespace fw {

struct Timestamp {
  int64_t seconds = 0;
  int64_t nanoseconds = 0;
  bool operator==(const Timestamp&) const = default;
};

struct FileState {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  uint64_t allocated = 0;
  Timestamp mtime;
  Timestamp ctime;
  uint32_t mode = 0;
  uint32_t links = 0;

  bool same_file(const FileState& other) const { return device == other.device && inode == other.inode; }

  // No tool can set a ctime, so while this holds the content is the same.
  bool unchanged_since(const FileState& before) const {
    return same_file(before) && size == before.size && mtime == before.mtime && ctime == before.ctime;
  }

  // The same, as one value that also names this host.
  Digest identity() const;

  // Compressing file systems also allocate less than the size. Calling their files sparse costs little.
  bool sparse() const { return allocated + kBlockBytes < size; }
};

// Both return nothing, with errno set, on failure. `flags` are those of fstatat.
std::optional<FileState> state_of(int fd);
std::optional<FileState> state_of(int folder, const char* name, int flags);

}  // namespace fw
