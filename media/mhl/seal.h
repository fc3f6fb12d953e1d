// Adds a generation to the ASC MHL histories of a destination, once a job's files have landed.
#pragma once

#include <map>
#include <set>

#include "media/mhl/history.h"
#include "storage/destination.h"

namespace fw::mhl {

struct HashedFile {
  uint64_t size = 0;
  Hashes hashes;
};

// What the sending end knows. Paths are plain, and from the destination.
struct SealOrder {
  Algorithm algorithm = Algorithm::xxh64;
  std::set<std::string> roots;                      // The folders that get a history if they have none.
  std::map<std::string, HashedFile> files;          // Those that landed or were there already.
  std::map<std::string, std::vector<Link>> chains;  // Of the source's own histories, by folder.
};

// The receiver holds a whole order, so one is limited by about what it takes in memory.
inline constexpr uint64_t kMostOrderMemory = 256 << 20;
inline uint64_t order_memory(size_t path_bytes, size_t hashes) {
  return 128 + path_bytes + kHashMemory * hashes;
}

struct Sealed {
  struct Generation {
    Link manifest;  // Its path is from the destination.
    std::optional<FolderHash> root_hash;
  };
  std::vector<Generation> generations;
  std::vector<Problem> errors;
};

// What it writes is flushed. A folder gets no hashes of its own if it holds files that neither the job nor a
// history knows. The errors hold no hash or size from the volume, since the sender may have no right to read
// it.
Sealed seal(Destination& destination, const SealOrder& order, const std::stop_token& stop);

}  // namespace fw::mhl
