// The connection manager's objects, owned.
#pragma once

#include <rdma/rdma_cma.h>

#include <optional>
#include <string>

#include "base/fd.h"
#include "transport/wire.h"

namespace fw {

using CmId = Handle<rdma_cm_id, rdma_destroy_id>;

// A copy of an event that has been acknowledged, so that its id can be destroyed without deadlock.
struct CmEvent {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;  // In a connect request, a new one that the reader owns.
  std::optional<wire::Ticket> ticket;

  std::string text() const;
};

// Must outlive its ids.
class CmChannel {
 public:
  CmChannel();

  CmId make_id() const;
  void adopt(rdma_cm_id* id) const;

  // Never blocks.
  std::optional<CmEvent> next() const;
  pollfd watch() const { return {channel_->fd, POLLIN, 0}; }

 private:
  Handle<rdma_event_channel, rdma_destroy_event_channel> channel_;
};

// Call before the route is resolved, or before accepting.
void set_ack_timeout(rdma_cm_id* id);

rdma_conn_param connection_parameters();

}  // namespace fw
