#include "storage/digest.h"

#include <unistd.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

#include "base/error.h"
#include "base/signals.h"
#include "storage/disk_queue.h"

namespace fw {
namespace {

// One request at a time needs to be large to keep a disk busy.
constexpr uint32_t kBlockingReadBytes = 4 * kExtentBytes;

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

void read_range(int fd, uint64_t from, uint64_t to, const std::stop_token& stop,
                const std::function<void(uint64_t, ConstBytes)>& take) {
  thread_local const Slots buffer(1, kBlockingReadBytes);
  for (uint64_t offset = from; offset < to; offset += kBlockingReadBytes) {
    throw_if_interrupted(stop);
    const size_t length = std::min<uint64_t>(kBlockingReadBytes, to - offset);
    if (const int error = DiskRequest::read(fd, buffer[0].first(round_up(length)), length, offset).run()) {
      throw system_error(Kind::unreadable, "cannot read", error);
    }
    take(offset, buffer[0].first(length));
  }
}

std::vector<Digest> digest_extents(int fd, uint64_t file_bytes, const std::stop_token& stop,
                                   const std::function<void(uint32_t, ConstBytes)>& see) {
  std::vector<Digest> digests(extent_count(file_bytes), kHole);
  for (uint32_t next = 0; next < digests.size();) {
    const auto [begin, end] = next_data(fd, file_bytes, next);
    const uint64_t to = std::min(file_bytes, extent_offset(end));
    read_range(fd, extent_offset(begin), to, stop, [&](uint64_t offset, ConstBytes bytes) {
      for (uint32_t part = 0; part < extent_count(bytes.size()); ++part) {
        const ConstBytes extent = bytes.subspan(extent_offset(part), extent_length(bytes.size(), part));
        digests[offset / kExtentBytes + part] = digest_of(extent);
        if (see) see(offset / kExtentBytes + part, extent);
      }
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
