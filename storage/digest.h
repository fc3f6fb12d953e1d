// XXH3-128 digests of extents and of files.
#pragma once

#include <array>
#include <functional>
#include <stop_token>
#include <string_view>
#include <vector>

#include "storage/extent.h"

namespace fw {

using Digest = std::array<uint8_t, 16>;

// Stands for an extent that was never written, and so reads as zeros.
inline constexpr Digest kHole{};

Digest digest_of(ConstBytes bytes);
Digest digest_of(std::string_view text);

// A file's digest is that of its extents' digests, in order.
Digest file_digest(std::span<const Digest> extents, uint64_t file_bytes);

inline std::string_view as_text(const Digest& digest) {
  return {reinterpret_cast<const char*>(digest.data()), digest.size()};
}

// Reads a file and digests each extent. Holes are not read. `see` is shown each extent that is.
std::vector<Digest> digest_extents(int fd, uint64_t file_bytes, const std::stop_token& stop,
                                   const std::function<void(uint32_t extent, ConstBytes)>& see = {});

// The next run of extents from `first` that hold data, as [begin, end). It is empty if only holes remain.
std::pair<uint32_t, uint32_t> next_data(int fd, uint64_t file_bytes, uint32_t first);

}  // namespace fw
