// The memory that disks and cards work on, and where it is placed.
#pragma once

#include <optional>

#include "storage/extent.h"

namespace fw {

// Equal, block-aligned buffers in one fresh mapping, on huge pages where the kernel has them.
class Slots {
 public:
  Slots(uint32_t count, uint32_t slot_bytes);
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  ~Slots();

  uint32_t count() const { return count_; }
  Bytes all() const { return memory_; }
  Bytes operator[](uint32_t slot) const { return memory_.subspan(size_t{slot} * slot_bytes_, slot_bytes_); }

 private:
  uint32_t count_;
  uint32_t slot_bytes_;
  Bytes mapping_;
  Bytes memory_;
};

// How much memory this process may pin, after raising its limit as far as it can. Empty if there is no limit.
std::optional<uint64_t> pinning_limit();

// Moves this thread, and the memory that it touches from now on, to a NUMA node. Does nothing if the node is
// negative or has none of the processors that the thread is allowed.
void settle_on_node(int node);

}  // namespace fw
