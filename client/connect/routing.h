// The way to a service: what the user chose, and what was taken.
#pragma once

#include <optional>

#include "transport/link.h"

namespace fw {

// For [USER@]HOST:PATH.
struct SshOptions {
  std::string command = "ssh -T";
  std::string program = "framewired";  // As the far shell takes it.
  uint16_t data_port = 0;              // 0 takes a free one.
};

struct Routing {
  std::optional<Transport> transport;  // Empty takes RDMA where that connects, and says why if it takes TCP.
  std::vector<std::string> rails;      // Ports of this host, or addresses of the service. Empty takes all.
  uint32_t lanes = 0;                  // 0 suits the host.
  SshOptions ssh;
};

// A path from one of this host's RDMA ports to one of the service's, which a job has used.
struct RailUse {
  std::string port;
  std::string peer_port;
  std::string address;
  uint32_t lanes = 0;
  bool lost = false;  // The latest session went without it.
};

}  // namespace fw
