#include "transport/rdma/ports.h"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <fstream>

#include "transport/rdma/cm.h"
#include "transport/rdma/device.h"
#include "transport/rdma/rdma.h"

namespace fw {
namespace {

using Context = Handle<ibv_context, ibv_close_device>;

class Devices {
 public:
  Devices() : list_(ibv_get_device_list(&count_)) {}
  std::span<ibv_device*> all() const { return {list_.get(), list_ ? static_cast<size_t>(count_) : 0}; }

 private:
  int count_ = 0;
  Handle<ibv_device*, ibv_free_device_list> list_;
};

// Width and speed are each one bit, which stands for a place in these tables.
double gigabits_of(const ibv_port_attr& port) {
  constexpr std::array kWidths{1, 4, 8, 12, 2};
  constexpr std::array kSpeeds{2.5, 5.0, 10.0, 10.0, 14.0, 25.0, 50.0, 100.0};
  const size_t width = std::countr_zero(port.active_width);
  const size_t speed = std::countr_zero(port.active_speed);
  return width < kWidths.size() && speed < kSpeeds.size() ? kWidths[width] * kSpeeds[speed] : 0;
}

RdmaPort::State state_of(const ibv_port_attr& port) {
  if (port.state == IBV_PORT_INIT || port.state == IBV_PORT_ARMED) return RdmaPort::State::unconfigured;
  return port.state >= IBV_PORT_ACTIVE ? RdmaPort::State::active : RdmaPort::State::down;
}

RdmaPort::Gid describe(const ibv_gid_entry& entry) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(AF_INET6, entry.gid.raw, text.data(), text.size());
  std::array<char, IF_NAMESIZE> interface {};
  if (entry.ndev_ifindex != 0) if_indextoname(entry.ndev_ifindex, interface.data());
  return {text.data(),
          entry.gid_type == IBV_GID_TYPE_ROCE_V2   ? "RoCE v2"
          : entry.gid_type == IBV_GID_TYPE_ROCE_V1 ? "RoCE v1"
                                                   : "InfiniBand",
          interface.data()};
}

// The call fails unless there is room for the entries of all the ports.
std::vector<ibv_gid_entry> gid_table(ibv_context* context, uint8_t ports) {
  size_t room = 1;
  for (unsigned number = 1; number <= ports; ++number) {
    ibv_port_attr port{};
    if (ibv_query_port(context, number, &port) == 0) room += port.gid_tbl_len;
  }
  std::vector<ibv_gid_entry> entries(room);
  entries.resize(std::max<ssize_t>(0, ibv_query_gid_table(context, entries.data(), entries.size(), 0)));
  return entries;
}

std::vector<RdmaPort> ports_of(ibv_device* device, bool with_gids) {
  const Context context(ibv_open_device(device));
  if (!context)
    throw system_error(Kind::no_connection, fmt::format("cannot open {}", ibv_get_device_name(device)));
  ibv_device_attr attributes{};
  check_verb(ibv_query_device(context.get(), &attributes), "ibv_query_device");
  std::vector<RdmaPort> ports;
  for (unsigned number = 1; number <= attributes.phys_port_cnt; ++number)
    ports.push_back(query_port(context.get(), number));
  if (!with_gids) return ports;
  for (const ibv_gid_entry& entry : gid_table(context.get(), attributes.phys_port_cnt)) {
    RdmaPort& port = ports.at(entry.port_num - 1);
    if (port.fabric != Fabric::iwarp)
      port.gids.push_back(describe(entry));  // iWARP's are only a MAC address.
  }
  return ports;
}

}  // namespace

std::string_view name_of(Fabric fabric) {
  return fabric == Fabric::iwarp ? "iWARP" : fabric == Fabric::roce ? "RoCE" : "InfiniBand";
}

RdmaPort query_port(ibv_context* context, uint8_t number) {
  ibv_device_attr device{};
  ibv_port_attr attributes{};
  check_verb(ibv_query_device(context, &device), "ibv_query_device");
  check_verb(ibv_query_port(context, number, &attributes), "ibv_query_port");
  RdmaPort port{.device = ibv_get_device_name(context->device),
                .number = number,
                .fabric = context->device->transport_type == IBV_TRANSPORT_IWARP ? Fabric::iwarp
                          : attributes.link_layer == IBV_LINK_LAYER_ETHERNET     ? Fabric::roce
                                                                                 : Fabric::infiniband,
                .firmware = device.fw_ver,
                .state = state_of(attributes),
                .mtu = bytes_in(attributes.active_mtu),
                .most_mtu = bytes_in(attributes.max_mtu),
                .gigabits = gigabits_of(attributes)};
  std::ifstream(fmt::format("/sys/class/infiniband/{}/device/numa_node", port.device)) >> port.numa_node;
  if (device.max_qp_wr < int{kSendDepth} || device.max_cqe < int{kSendDepth + kReceiveDepth} ||
      attributes.max_msg_sz < kSlotBytes) {
    port.unfit = fmt::format("cannot queue {} requests of {} bytes", kSendDepth, kSlotBytes);
  } else if (device.max_qp_rd_atom < 1 || device.max_qp_init_rd_atom < 1) {
    port.unfit = "has no reliable connections with RDMA READ";
  }
  return port;
}

bool has_rdma_device() {
  return !Devices().all().empty();
}

std::vector<RdmaPort> rdma_ports() {
  std::vector<RdmaPort> ports;
  const Devices devices;
  for (ibv_device* device : devices.all()) {
    for (RdmaPort& port : ports_of(device, true)) ports.push_back(std::move(port));
  }
  return ports;
}

uint32_t count_active_rdma_ports() {
  uint32_t count = 0;
  const Devices devices;
  for (ibv_device* device : devices.all()) {
    try {
      for (const RdmaPort& port : ports_of(device, false)) count += port.state == RdmaPort::State::active;
    } catch (const Error&) {
      continue;  // A container may be given only some of the devices that it can see.
    }
  }
  return count;
}

std::string rdma_port_with(const Address& local) {
  const CmChannel channel;
  const CmId id = channel.make_id();
  if (rdma_bind_addr(id.get(), local.with_port(0).get()) != 0 || id->verbs == nullptr) return {};
  return RdmaPort{ibv_get_device_name(id->verbs->device), id->port_num}.name();
}

}  // namespace fw
