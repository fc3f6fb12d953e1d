// Times a folder's disk through the queue that transfers use, with a file that has no name.
#pragma once

#include <cstdint>
#include <stop_token>
#include <string>

namespace fw {

struct DiskTrial {
  bool direct = false;
  bool in_memory = false;
  uint64_t free_bytes = 0;
  uint64_t bytes = 0;
  double write_rate = 0;  // Bytes a second, the flush included.
  double read_rate = 0;
};

// Writes at most `most_bytes`, for a few seconds, in a tenth of the free space, and reads it back. Throws
// refused if there is no such folder, unsupported if this user may not write there, and what the disk says.
DiskTrial try_disk(const std::string& folder, uint64_t most_bytes, const std::stop_token& stop);

}  // namespace fw
