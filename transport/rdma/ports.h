// This host's RDMA ports, as plain values.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "transport/socket.h"

namespace fw {

enum class Fabric : uint8_t { infiniband, roce, iwarp };

std::string_view name_of(Fabric fabric);

struct RdmaPort {
  enum class State : uint8_t { down, unconfigured, active };
  struct Gid {
    std::string text;
    std::string type;  // "InfiniBand", "RoCE v1" or "RoCE v2".
    std::string interface;
  };

  std::string name() const { return device + ':' + std::to_string(number); }

  std::string device;
  uint8_t number = 0;
  Fabric fabric = Fabric::infiniband;
  std::string firmware;
  State state = State::down;
  uint32_t mtu = 0;
  uint32_t most_mtu = 0;
  double gigabits = 0;  // A second. 0 if the device does not say.
  int numa_node = -1;
  std::string unfit;  // Why it cannot carry a lane, if it cannot.
  std::vector<Gid> gids;
};

// Every port of every device. Throws no_connection if a device cannot be opened.
std::vector<RdmaPort> rdma_ports();

// 0 if the devices cannot be opened.
uint32_t count_active_rdma_ports();

// The name of the port that the connection manager uses for one of this host's addresses, or empty.
std::string rdma_port_with(const Address& local);

}  // namespace fw
