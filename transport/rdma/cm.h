// The connection manager's objects, owned.
#pragma once

#include <rdma/rdma_cma.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "transport/wire.h"

namespace fw {

// A lane has one READ at most, its pulse.
inline constexpr uint8_t kReadDepth = 1;

using CmId = Handle<rdma_cm_id, rdma_destroy_id>;

// A copy of an event that has been acknowledged, so that its id can be destroyed without deadlock.
struct CmEvent {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;  // In a connect request, a new one that the reader owns.
  std::vector<uint8_t> private_data;

  // InfiniBand pads private data with zeros, so it may be longer than what was sent, or stand for none.
  template <typename Structure>
  std::optional<Structure> carried() const {
    if (private_data.size() < Structure::kBytes) return std::nullopt;
    const auto structure = wire::decode<Structure>(private_data.data());
    return structure.magic == wire::Ticket::kMagic ? std::optional(structure) : std::nullopt;
  }

  // What follows a structure that it carries.
  template <typename Structure>
  std::string text_after() const {
    const auto rest = std::span(private_data).subspan(Structure::kBytes);
    return {rest.begin(), std::find(rest.begin(), rest.end(), 0)};
  }

  bool rejected_as_stale() const;
  std::string text() const;
};

// Must outlive its ids.
class CmChannel {
 public:
  CmChannel();

  CmId make_id(rdma_port_space space = RDMA_PS_TCP) const;
  void adopt(rdma_cm_id* id) const;

  // Never blocks.
  std::optional<CmEvent> next() const;
  pollfd watch() const { return {channel_->fd, POLLIN, 0}; }

 private:
  Handle<rdma_event_channel, rdma_destroy_event_channel> channel_;
};

// Call before the route is resolved, or before accepting.
void set_ack_timeout(rdma_cm_id* id);

// Call before the route is resolved, or before listening.
void set_traffic_class(rdma_cm_id* id, uint8_t traffic_class);

// Rejects a request, and says that a service is here. The reason goes too, if it fits.
void turn_away(rdma_cm_id* id, std::string_view reason = {});

// `private_data` must outlive the call that is given these.
rdma_conn_param connection_parameters(std::span<const uint8_t> private_data);

}  // namespace fw
