// RDMA links, for the rest of the program. Only this folder includes verbs.
#pragma once

#include "transport/lane_desk.h"
#include "transport/socket.h"

namespace fw {

bool has_rdma_device();

// Says how much must be lockable, what the limit is, and how to raise it.
std::string memlock_advice(uint64_t needed_bytes);

// Throws no_connection. The service's end of the link takes its traffic class from this one.
std::unique_ptr<Link> connect_rdma_link(const Address& service, const wire::Token& token,
                                        const std::stop_token& stop, uint8_t traffic_class = 0);

// Asks on the fabric, with no key and no command channel, whether a service listens there: by SIDR or, since
// iWARP has none, by a connection that is turned away. Throws no_connection, saying what happened instead.
void ask_fabric_for_service(const Address& service, const std::stop_token& stop);

// The passive side of the connection manager. Takes links with good tickets to the desk, and tells anyone
// else only that it is there.
class RdmaListener {
 public:
  struct Endpoints {
    std::vector<Address> addresses;
    std::string why_none;
  };

  // Listens on `address` or, if that is a wildcard, on each local address that has an RDMA device.
  // Intel's iWARP cards give an accepted lane the priority of the listener's traffic class.
  RdmaListener(const Address& address, uint8_t traffic_class, LaneDesk& desk,
               std::function<void(const std::string&)> complain);
  ~RdmaListener();

  // Looks again each time, so devices and addresses may come and go while the service runs.
  Endpoints endpoints();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace fw
