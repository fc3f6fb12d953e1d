#include "transport/rdma/cm.h"

#include <system_error>

#include "base/error.h"

namespace fw {
namespace {

// 4.096 us times two to this power: 1.07 s. With seven retries a dead path shows in about 9 s, and a deep
// queue on a slow link is not taken for loss.
constexpr uint8_t kAckTimeoutExponent = 18;
constexpr uint8_t kRetries = 7;

}  // namespace

std::string CmEvent::text() const {
  // A negative status is an errno, and a positive one is InfiniBand's reason for a rejection.
  if (status < 0)
    return fmt::format("{}: {}", rdma_event_str(type), std::generic_category().message(-status));
  return status == 0 ? rdma_event_str(type) : fmt::format("{}, reason {}", rdma_event_str(type), status);
}

CmChannel::CmChannel() : channel_(rdma_create_event_channel()) {
  if (!channel_)
    throw system_error(Kind::no_connection,
                       "cannot open the RDMA connection manager (is the module rdma_ucm loaded?)");
  set_nonblocking(channel_->fd);
}

CmId CmChannel::make_id() const {
  rdma_cm_id* id = nullptr;
  check(rdma_create_id(channel_.get(), &id, nullptr, RDMA_PS_TCP), Kind::no_connection, "rdma_create_id");
  return CmId(id);
}

void CmChannel::adopt(rdma_cm_id* id) const {
  check(rdma_migrate_id(id, channel_.get()), Kind::no_connection, "rdma_migrate_id");
}

std::optional<CmEvent> CmChannel::next() const {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel_.get(), &event) != 0) {
    if (errno == EAGAIN || errno == EINTR) return std::nullopt;
    throw system_error(Kind::peer_lost, "rdma_get_cm_event");
  }
  CmEvent copy{event->event, event->status, event->id};
  // InfiniBand pads private data, so it may be longer than what was sent.
  const rdma_conn_param& request = event->param.conn;
  if (copy.type == RDMA_CM_EVENT_CONNECT_REQUEST && request.private_data != nullptr &&
      request.private_data_len >= wire::Ticket::kBytes) {
    copy.ticket = wire::decode<wire::Ticket>(static_cast<const uint8_t*>(request.private_data));
  }
  rdma_ack_cm_event(event);
  return copy;
}

void set_ack_timeout(rdma_cm_id* id) {
  uint8_t exponent = kAckTimeoutExponent;
  // iWARP has no such timer, and the default works too.
  rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &exponent, sizeof exponent);
}

rdma_conn_param connection_parameters() {
  // Lanes issue no READs, but iWARP cards may open a connection with an empty one. Credits guarantee a
  // posted receive, so "receiver not ready" is a bug to show, not to retry.
  return {.responder_resources = 1, .initiator_depth = 1, .retry_count = kRetries, .rnr_retry_count = 0};
}

}  // namespace fw
