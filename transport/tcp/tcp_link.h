// A link over one TCP connection: notices in a row, each `full` followed by its parcel.
#pragma once

#include "transport/lane_desk.h"
#include "transport/socket.h"

namespace fw {

std::unique_ptr<Link> connect_tcp_link(const Address& service, const wire::Token& token,
                                       const std::stop_token& stop);

// Lanes share the command port. Waits for a new connection's first bytes and, if it is a lane, takes the
// socket to the desk and returns true.
bool accept_if_tcp_link(Fd& socket, LaneDesk& desk, const std::stop_token& stop);

}  // namespace fw
