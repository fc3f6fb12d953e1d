#include "storage/slots.h"

#include <numa.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/error.h"

namespace fw {
namespace {

constexpr size_t kHugePageBytes = 2 << 20;

// By trying, since root in a user namespace has the capability and yet is not exempt.
bool may_lock(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  return start != MAP_FAILED && munmap(start, bytes) == 0;
}

}  // namespace

Slots::Slots(uint32_t count, uint32_t slot_bytes) : count_(count), slot_bytes_(slot_bytes) {
  const size_t wanted = size_t{count} * slot_bytes;
  const size_t mapped = round_up(wanted, kHugePageBytes) + kHugePageBytes;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw system_error(Kind::internal, "cannot allocate buffers");
  mapping_ = {static_cast<uint8_t*>(start), mapped};
  const auto address = reinterpret_cast<uintptr_t>(start);
  memory_ = mapping_.subspan(round_up(address, kHugePageBytes) - address, wanted);
  madvise(start, mapped, MADV_HUGEPAGE);
  madvise(start, mapped, MADV_DONTFORK);  // A fork during direct I/O can corrupt the buffer.
  madvise(start, mapped, MADV_DONTDUMP);  // Frames stay out of core files.
}

Slots::~Slots() {
  munmap(mapping_.data(), mapping_.size());
}

std::optional<uint64_t> pinning_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  if (setrlimit(RLIMIT_MEMLOCK, &limit) == 0) return std::nullopt;
  getrlimit(RLIMIT_MEMLOCK, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_MEMLOCK, &limit);
  if (may_lock(limit.rlim_cur + kHugePageBytes)) return std::nullopt;
  return limit.rlim_cur;
}

void settle_on_node(int node) {
  cpu_set_t allowed;
  if (node < 0 || numa_available() < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && numa_node_of_cpu(cpu) != node) CPU_CLR(cpu, &allowed);
  }
  if (sched_setaffinity(0, sizeof allowed, &allowed) == 0) numa_set_preferred(node);
}

}  // namespace fw
