// How many lanes a job has, and how many slots each.
#pragma once

#include <optional>

#include "transport/link.h"

namespace fw {

// Below this a lane cannot keep both the disk and the wire busy, so lanes go before more slots do.
inline constexpr uint32_t kUsefulSlots = 6;

struct RingShape {
  uint32_t lanes = 0;
  uint32_t slots = 0;

  // The slots, and a generous allowance for each lane's queues, which cards pin too.
  constexpr uint64_t bytes() const { return lanes * (uint64_t{slots} * kSlotBytes + (256 << 10)); }

  // What suits this host and a job of this size. `lanes` is the user's choice, or 0.
  static RingShape for_job(uint64_t payload_bytes, uint32_t lanes);

  // Shrinks it to at most `budget` bytes, or to nothing if even the smallest is too large.
  std::optional<RingShape> within(uint64_t budget) const;
};

inline constexpr RingShape kSmallestRing{1, kFewestSlots};

}  // namespace fw
