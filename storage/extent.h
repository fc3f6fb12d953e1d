// Files are read, digested, sent and written in extents.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace fw {

using Bytes = std::span<uint8_t>;
using ConstBytes = std::span<const uint8_t>;

// Direct I/O wants memory, offsets and lengths aligned to the file system's block.
inline constexpr uint32_t kBlockBytes = 4096;

// Large enough that the cost of a system call vanishes, and small enough to stay in a core's cache from
// the cipher to the digest. A file's digest depends on it, so it is part of the protocol.
inline constexpr uint32_t kExtentBytes = 1 << 20;

// Each end holds 16 bytes for each extent of a file in flight: 256 MiB at this limit.
inline constexpr uint64_t kMostFileBytes = uint64_t{1} << 44;

constexpr uint64_t round_up(uint64_t bytes, uint64_t unit = kBlockBytes) {
  return (bytes + unit - 1) / unit * unit;
}

constexpr uint32_t extent_count(uint64_t file_bytes) {
  return static_cast<uint32_t>(round_up(file_bytes, kExtentBytes) / kExtentBytes);
}

constexpr uint64_t extent_offset(uint32_t extent) {
  return uint64_t{extent} * kExtentBytes;
}

constexpr uint32_t extent_length(uint64_t file_bytes, uint32_t extent) {
  return static_cast<uint32_t>(std::min<uint64_t>(kExtentBytes, file_bytes - extent_offset(extent)));
}

}  // namespace fw
