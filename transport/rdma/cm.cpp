#include "transport/rdma/cm.h"

#include <system_error>

#include "base/error.h"

namespace fw {
namespace {

// 4.096 us times two to this power: 1.07 s. With seven retries a dead path shows in about 9 s, and a deep
// queue on a slow link is not taken for loss.
constexpr uint8_t kAckTimeoutExponent = 18;
constexpr uint8_t kRetries = 7;

// InfiniBand's reasons for a rejection. RoCE has the same.
constexpr int kNoListener = 8;
constexpr int kStaleConnection = 10;
constexpr int kRejectedByProgram = 28;

constexpr size_t kMostRejectionBytes = 148;

// iWARP's drivers disagree on which of ECONNREFUSED and ECONNRESET means that nothing listens, so only the
// private data shows that a service answered.
std::string advice_for_rejection(const CmEvent& event) {
  if (event.carried<wire::Presence>()) {
    const std::string reason = event.text_after<wire::Presence>();
    return reason.empty() ? "the service turned the lane away; its log says why"
                          : "the service turned the lane away: " + reason;
  }
  if (event.status == kRejectedByProgram) return "the program on that port turned the lane away";
  const bool unanswered =
      event.status == kNoListener || event.status == -ECONNREFUSED || event.status == -ECONNRESET;
  return unanswered ? "nothing accepts RDMA on that port" : "";
}

std::string advice_for(const CmEvent& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_ERROR:
      return "no RDMA port of this host reaches that address";
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return "the fabric gave no path; check the subnet manager and the partition";
    case RDMA_CM_EVENT_REJECTED:
      return advice_for_rejection(event);
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return "the RDMA device has gone";
    default:
      return {};
  }
}

}  // namespace

std::string CmEvent::text() const {
  // A negative status is an errno, and a positive one is InfiniBand's reason for a rejection.
  std::string text = rdma_event_str(type);
  if (status < 0) text += ": " + std::generic_category().message(-status);
  if (status > 0) text += fmt::format(", reason {}", status);
  const std::string advice = advice_for(*this);
  return advice.empty() ? text : fmt::format("{} ({})", advice, text);
}

bool CmEvent::rejected_as_stale() const {
  return type == RDMA_CM_EVENT_REJECTED && status == kStaleConnection;
}

CmChannel::CmChannel() : channel_(rdma_create_event_channel()) {
  if (!channel_)
    throw system_error(Kind::no_connection,
                       "cannot open the RDMA connection manager (is the module rdma_ucm loaded?)");
  set_nonblocking(channel_->fd);
}

CmId CmChannel::make_id(rdma_port_space space) const {
  rdma_cm_id* id = nullptr;
  check(rdma_create_id(channel_.get(), &id, nullptr, space), Kind::no_connection, "rdma_create_id");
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
  // The parameters of connections and of datagrams start with the same two fields.
  if (const auto* data = static_cast<const uint8_t*>(event->param.conn.private_data))
    copy.private_data.assign(data, data + event->param.conn.private_data_len);
  rdma_ack_cm_event(event);
  return copy;
}

void set_ack_timeout(rdma_cm_id* id) {
  uint8_t exponent = kAckTimeoutExponent;
  // iWARP has no such timer, and the default works too.
  rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &exponent, sizeof exponent);
}

void set_traffic_class(rdma_cm_id* id, uint8_t traffic_class) {
  if (traffic_class == 0) return;  // Setting 0 would override the port's own default.
  check(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class, sizeof traffic_class),
        Kind::no_connection, "cannot set the traffic class");
}

void turn_away(rdma_cm_id* id, std::string_view reason) {
  const auto presence = wire::encode(wire::Presence{});
  std::string answer(presence.begin(), presence.end());
  if (answer.size() + reason.size() <= kMostRejectionBytes) answer += reason;
  rdma_reject(id, answer.data(), answer.size());
}

rdma_conn_param connection_parameters(std::span<const uint8_t> private_data) {
  // Credits guarantee a posted receive, so "receiver not ready" is a bug to show, not to retry.
  return {.private_data = private_data.data(),
          .private_data_len = static_cast<uint8_t>(private_data.size()),
          .responder_resources = kReadDepth,
          .initiator_depth = kReadDepth,
          .retry_count = kRetries,
          .rnr_retry_count = 0};
}

}  // namespace fw
