// The one message each way that passes through ssh, between a client and the one-job service that it starts.
#pragma once

#include <stop_token>

#include "base/fd.h"
#include "transfer/messages.pb.h"

namespace fw {

// If the other end has gone, the next read says so.
void write_handover(int fd, const google::protobuf::MessageLite& message);

// Passes over whatever a login script prints first. False if the stream ends with no message. Throws
// no_connection at the deadline.
bool read_handover(int fd, google::protobuf::MessageLite& message, Deadline deadline,
                   const std::stop_token& stop);

}  // namespace fw
