// The device itself, protection domains and memory registration.
#include "device.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#undef ibv_query_port
#undef ibv_reg_mr

namespace fw::sim {
namespace {

constexpr uintptr_t kPage = 4096;

uint64_t lock_limit() {
  if (settings().has("memlock")) return settings().number("memlock");
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> capabilities{};
  syscall(SYS_capget, &header, capabilities.data());
  if (capabilities[0].effective & (1U << CAP_IPC_LOCK)) return UINT64_MAX;
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur;
}

std::span<std::byte> pages_of(void* address, size_t length) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const uintptr_t first = start / kPage * kPage;
  return {reinterpret_cast<std::byte*>(first), (start + length + kPage - 1) / kPage * kPage - first};
}

Range range_in(Region& region, const ibv_pd* pd, uint64_t address, uint32_t length, unsigned access) {
  require(region.pd == pd, "a key works only in its own protection domain");
  const uint64_t offset = address - region.iova;
  require(address >= region.iova && offset <= region.length && length <= region.length - offset,
          "a request stays within the bounds of its region");
  require((region.access & access) == access, "a region is registered with the access that is made to it");
  return {&region, static_cast<std::byte*>(region.addr) + offset, length};
}

}  // namespace

const Settings& settings() {
  static const auto* const kSettings = new Settings(
      "FRAMEWIRE_SIM_VERBS", {"seed", "delay-us", "memlock", "fault", "at", "one-in", "times", "offset"});
  return *kSettings;
}

void require(bool holds, std::string_view rule) {
  if (!holds)
    abort_with(fmt::format("sim-verbs: rule broken (seed {}): {}", settings().number("seed"), rule));
}

int fail_with(int number) {
  errno = number;
  return -1;
}

// Never destroyed, since cards may still run while the process exits.
Device& device() {
  static Device* const kDevice = [] {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // Where Yama is on, peers need this to read our buffers.
    auto* made = new Device;
    made->description.node_type = IBV_NODE_CA;
    made->description.transport_type = IBV_TRANSPORT_IB;
    std::memcpy(made->description.name, "sim0", sizeof "sim0");
    made->context.device = &made->description;
    made->context.cmd_fd = made->context.async_fd = -1;
    made->context.num_comp_vectors = 1;
    made->context.ops.poll_cq = poll_cq;
    made->context.ops.req_notify_cq = req_notify_cq;
    made->context.ops.post_send = post_send;
    made->context.ops.post_recv = post_recv;
    return made;
  }();
  return *kDevice;
}

bool Device::pin(uint64_t bytes) {
  if (pinned_bytes + bytes > lock_limit()) {
    errno = ENOMEM;
    return false;
  }
  pinned_bytes += bytes;
  return true;
}

Range Device::local_range(const ibv_pd* pd, const ibv_sge& entry, unsigned access) {
  const auto found = regions.find(entry.lkey);
  require(found != regions.end() && found->second->lkey == entry.lkey, "an lkey names a registered region");
  return range_in(*found->second, pd, entry.addr, entry.length, access);
}

Range Device::remote_range(const ibv_pd* pd, uint32_t rkey, uint64_t address, uint32_t length,
                           unsigned access) {
  const auto found = regions.find(rkey);
  require(found != regions.end() && found->second->rkey == rkey, "an rkey names a registered region");
  return range_in(*found->second, pd, address, length, access);
}

}  // namespace fw::sim

using namespace fw::sim;

ibv_device** ibv_get_device_list(int* count) {
  if (count) *count = 1;
  return new ibv_device* [2] { &device().description, nullptr };
}

void ibv_free_device_list(ibv_device** list) {
  delete[] list;
}

const char* ibv_get_device_name(ibv_device* description) {
  return description->name;
}

// As with a card, a context opened by hand is not the one that the connection manager uses.
ibv_context* ibv_open_device(ibv_device*) {
  return new ibv_context(device().context);
}

int ibv_close_device(ibv_context* context) {
  delete context;
  return 0;
}

int ibv_query_device(ibv_context*, ibv_device_attr* attributes) {
  *attributes = {};
  attributes->max_mr_size = UINT64_MAX;
  attributes->max_qp = attributes->max_cq = attributes->max_mr = attributes->max_pd = 1 << 16;
  attributes->max_qp_wr = kMaxQueueDepth;
  attributes->max_cqe = 4 * kMaxQueueDepth;
  attributes->max_sge = attributes->max_sge_rd = 1;
  attributes->max_qp_rd_atom = attributes->max_qp_init_rd_atom = kMaxReadDepth;
  attributes->phys_port_cnt = 1;
  return 0;
}

// verbs.h has already zeroed the whole structure.
int ibv_query_port(ibv_context*, uint8_t port, _compat_ibv_port_attr* result) {
  if (port != 1) return EINVAL;
  auto* attributes = reinterpret_cast<ibv_port_attr*>(result);
  attributes->state = IBV_PORT_ACTIVE;
  attributes->max_mtu = attributes->active_mtu = IBV_MTU_4096;
  attributes->max_msg_sz = kMaxMessage;
  attributes->active_width = 2;   // Four lanes
  attributes->active_speed = 32;  // of 25 Gb/s.
  attributes->link_layer = IBV_LINK_LAYER_ETHERNET;
  return 0;
}

ssize_t _ibv_query_gid_table(ibv_context*, ibv_gid_entry* entries, size_t room, uint32_t, size_t) {
  if (room == 0) return -EINVAL;
  entries[0] = {.port_num = 1, .gid_type = IBV_GID_TYPE_ROCE_V2, .ndev_ifindex = 1};
  std::memcpy(entries[0].gid.raw, &in6addr_loopback, sizeof in6addr_loopback);
  return 1;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  auto* domain = new Domain{};
  domain->context = context;
  return domain;
}

int ibv_dealloc_pd(ibv_pd* pd) {
  const std::lock_guard lock(device().mutex);
  auto* domain = static_cast<Domain*>(pd);
  require(domain->users == 0, "a protection domain outlives its regions and queue pairs");
  delete domain;
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access) {
  require(length > 0, "a region is not empty");
  const bool writable = access & IBV_ACCESS_LOCAL_WRITE;
  require(writable || !(access & IBV_ACCESS_REMOTE_WRITE), "REMOTE_WRITE needs LOCAL_WRITE");
  const auto pages = pages_of(address, length);
  // Pinning faults every page in, and that cost belongs to the caller.
  if (madvise(pages.data(), pages.size(), writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) != 0) {
    errno = EFAULT;
    return nullptr;
  }
  const std::lock_guard lock(device().mutex);
  if (!device().pin(pages.size())) return nullptr;
  const uint32_t lkey = device().next_number++;
  const uint32_t rkey = device().next_number++;
  auto* region = new Region{{pd->context, pd, address, length, 0, lkey, rkey}, iova, access};
  device().regions[lkey] = device().regions[rkey] = region;
  ++static_cast<Domain*>(pd)->users;
  return region;
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, address, length, reinterpret_cast<uintptr_t>(address), access);
}

int ibv_dereg_mr(ibv_mr* mr) {
  std::unique_lock lock(device().mutex);
  auto* region = static_cast<Region*>(mr);
  device().changed.wait(lock, [&] { return region->copies == 0; });
  require(region->requests == 0, "a region outlives the requests that use it");
  const auto pages = pages_of(region->addr, region->length);
  require(msync(pages.data(), pages.size(), MS_ASYNC) == 0, "memory stays mapped while it is registered");
  device().pinned_bytes -= pages.size();
  device().regions.erase(region->lkey);
  device().regions.erase(region->rkey);
  --static_cast<Domain*>(region->pd)->users;
  delete region;
  return 0;
}
