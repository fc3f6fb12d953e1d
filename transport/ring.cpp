#include "transport/ring.h"

#include "base/work_pool.h"

namespace fw {
namespace {

// A lane is one core's work, several GB/s. More than this gain nothing on a 200 Gbit/s link.
constexpr uint32_t kMostDefaultLanes = 8;

// A third are being read, a third are on their way or being written, and a third are ready for whichever
// ends first. More only push parcels out of the cache.
constexpr uint32_t kDefaultSlots = 24;

}  // namespace

RingShape RingShape::for_job(uint64_t payload_bytes, uint32_t lanes) {
  // Pinning takes time, so a small job gets only what it can fill.
  const uint64_t parcels = payload_bytes / kExtentBytes + 1;
  if (lanes == 0)
    lanes = std::min<uint64_t>({usable_cores(), kMostDefaultLanes, parcels / (2 * kUsefulSlots) + 1});
  return {lanes,
          static_cast<uint32_t>(std::clamp<uint64_t>(parcels / lanes + 1, kFewestSlots, kDefaultSlots))};
}

std::optional<RingShape> RingShape::within(uint64_t budget) const {
  RingShape shape = *this;
  while (shape.bytes() > budget) {
    if (shape.slots <= kUsefulSlots && shape.lanes > 1) {
      shape = {shape.lanes - 1, slots};
    } else if (--shape.slots < kFewestSlots) {
      return std::nullopt;
    }
  }
  return shape;
}

}  // namespace fw
