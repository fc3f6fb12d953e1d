#include "transport/ring.h"

#include "base/work_pool.h"

namespace fw {
namespace {

// A lane is one core's work, several GB/s. More than this gain nothing on a 200 Gbit/s link.
constexpr uint32_t kMostDefaultLanes = 8;

// Half are for disk requests in flight, and half for parcels on their way. More only push parcels out of the
// cache.
constexpr uint32_t kDefaultSlots = 16;

// Below this a lane cannot keep both the disk and the wire busy, so lanes go before more slots do.
constexpr uint32_t kUsefulSlots = 6;

}  // namespace

RingShape RingShape::for_job(uint64_t payload_bytes, uint32_t lanes) {
  // Pinning takes time, so a small job gets only what it can fill.
  const uint64_t parcels = payload_bytes / kExtentBytes + 1;
  if (lanes == 0)
    lanes = std::min<uint64_t>({usable_cores(), kMostDefaultLanes, parcels / kDefaultSlots + 1});
  return {lanes, static_cast<uint32_t>(std::clamp<uint64_t>(parcels, kFewestSlots, kDefaultSlots))};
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
