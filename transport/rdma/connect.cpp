// The active side of the connection manager.
#include "base/error.h"
#include "transport/rdma/rdma.h"
#include "transport/rdma/rdma_link.h"

namespace fw {
namespace {

constexpr int kResolveMilliseconds = 2000;
constexpr int kStaleTries = 3;

// Left alone, InfiniBand's manager tries for over a minute. This allows it one resend.
constexpr std::chrono::seconds kStepLimit{7};

CmEvent await(const CmChannel& channel, const std::stop_token& stop) {
  const Deadline deadline = Clock::now() + kStepLimit;
  std::optional<CmEvent> event;
  while (!(event = channel.next())) {
    if (!wait_for(channel.watch(), deadline, stop))
      fail(Kind::no_connection, "no answer within {} s", kStepLimit.count());
  }
  return *event;
}

void require(const CmEvent& event, rdma_cm_event_type wanted) {
  if (event.type != wanted) fail(Kind::no_connection, "{}", event.text());
}

CmEndpoint find_route(const Address& service, rdma_port_space space, const std::stop_token& stop,
                      uint8_t traffic_class = 0) {
  CmEndpoint endpoint;
  endpoint.id = endpoint.channel.make_id(space);
  rdma_cm_id* id = endpoint.id.get();
  check(rdma_resolve_addr(id, nullptr, service.get(), kResolveMilliseconds), Kind::no_connection,
        "no RDMA port of this host reaches that address");
  require(await(endpoint.channel, stop), RDMA_CM_EVENT_ADDR_RESOLVED);
  if (space == RDMA_PS_TCP) set_ack_timeout(id);
  set_traffic_class(id, traffic_class);
  check(rdma_resolve_route(id, kResolveMilliseconds), Kind::no_connection, "rdma_resolve_route");
  require(await(endpoint.channel, stop), RDMA_CM_EVENT_ROUTE_RESOLVED);
  return endpoint;
}

// Returns the answer.
CmEvent request(const CmEndpoint& endpoint, const wire::Token& token, const std::stop_token& stop) {
  const auto ticket = wire::encode(wire::Ticket{.token = token});
  rdma_conn_param parameters = connection_parameters(ticket);
  // Soft-iWARP gives its answer at once, not as an event.
  if (rdma_connect(endpoint.id.get(), &parameters) != 0)
    return {errno == ECONNREFUSED ? RDMA_CM_EVENT_REJECTED : RDMA_CM_EVENT_CONNECT_ERROR, -errno};
  return await(endpoint.channel, stop);
}

}  // namespace

std::unique_ptr<Link> connect_rdma_link(const Address& service, const wire::Token& token,
                                        const std::stop_token& stop, uint8_t traffic_class) {
  // After a crash here, the far kernel may still know our queue pair's number. The rejection makes it forget,
  // and the service never saw the ticket.
  for (int tries_left = kStaleTries;;) {
    auto link = std::make_unique<RdmaLink>(find_route(service, RDMA_PS_TCP, stop, traffic_class), true);
    const CmEvent answer = request(link->endpoint(), token, stop);
    if (answer.rejected_as_stale() && --tries_left > 0) continue;
    require(answer, RDMA_CM_EVENT_ESTABLISHED);
    link->take_welcome(answer);
    return link;
  }
}

void ask_fabric_for_service(const Address& service, const std::stop_token& stop) {
  const CmEndpoint datagrams = find_route(service, RDMA_PS_UDP, stop);
  const bool has_sidr = datagrams.id->verbs->device->transport_type == IBV_TRANSPORT_IB;
  const CmEvent answer =
      has_sidr ? request(datagrams, {}, stop)
               : request(RdmaLink(find_route(service, RDMA_PS_TCP, stop), true).endpoint(), {}, stop);
  if (answer.carried<wire::Presence>()) return;
  // A host with no such listener says so in a SIDR reply, whose status is positive.
  if (answer.type == RDMA_CM_EVENT_UNREACHABLE && answer.status > 0)
    fail(Kind::no_connection, "the host is there, but nothing listens on that port");
  if (answer.type == RDMA_CM_EVENT_ESTABLISHED) fail(Kind::no_connection, "another program has that port");
  fail(Kind::no_connection, "{}", answer.text());
}

}  // namespace fw
