#include "storage/digest.h"

#include <unistd.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

#include <cerrno>

#include "storage/read_range.h"

namespace fw {
namespace {

Digest digest_of_zeros(uint32_t length) {
  static const std::vector<uint8_t> zeros(kExtentBytes);
  static const Digest whole = digest_of(zeros);
  return length == kExtentBytes ? whole : digest_of(ConstBytes(zeros).first(length));
}

}  // namespace

Digest digest_of(ConstBytes bytes) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data(), bytes.size()));
  return std::to_array(canonical.digest);
}

Digest digest_of(std::string_view text) {
  return digest_of(ConstBytes(reinterpret_cast<const uint8_t*>(text.data()), text.size()));
}

Digest file_digest(std::span<const Digest> extents, uint64_t file_bytes) {
  std::vector<Digest> filled(extents.begin(), extents.end());
  for (uint32_t extent = 0; extent < filled.size(); ++extent) {
    if (filled[extent] == kHole) filled[extent] = digest_of_zeros(extent_length(file_bytes, extent));
  }
  return digest_of(
      ConstBytes(reinterpret_cast<const uint8_t*>(filled.data()), filled.size() * sizeof(Digest)));
}

std::vector<Digest> digest_extents(int fd, uint64_t file_bytes, const std::stop_token& stop,
                                   const std::function<void(uint32_t, ConstBytes)>& see) {
  std::vector<Digest> digests(extent_count(file_bytes), kHole);
  for (uint32_t next = 0; next < digests.size();) {
    const auto [begin, end] = next_data(fd, file_bytes, next);
    const uint64_t to = std::min(file_bytes, extent_offset(end));
    read_range(fd, extent_offset(begin), to, stop, [&](uint64_t offset, ConstBytes bytes) {
      const auto extent = static_cast<uint32_t>(offset / kExtentBytes);
      digests[extent] = digest_of(bytes);
      if (see) see(extent, bytes);
    });
    next = end;
  }
  return digests;
}

std::pair<uint32_t, uint32_t> next_data(int fd, uint64_t file_bytes, uint32_t first) {
  const uint32_t count = extent_count(file_bytes);
  const off_t data = lseek(fd, static_cast<off_t>(extent_offset(first)), SEEK_DATA);
  if (data < 0) return {errno == ENXIO ? count : first, count};
  const off_t hole = lseek(fd, data, SEEK_HOLE);
  const auto begin = static_cast<uint32_t>(std::min<uint64_t>(count, data / kExtentBytes));
  return {begin, hole <= data ? count : extent_count(std::min<uint64_t>(file_bytes, hole))};
}

}  // namespace fw
