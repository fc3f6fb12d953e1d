// The active side of the connection manager.
#include "base/error.h"
#include "transport/rdma/rdma.h"
#include "transport/rdma/rdma_link.h"

namespace fw {
namespace {

constexpr int kResolveMilliseconds = 2000;

// Left alone, InfiniBand's manager tries for over a minute. This allows it one resend.
constexpr std::chrono::seconds kStepLimit{7};

void await(const CmChannel& channel, rdma_cm_event_type wanted, const std::stop_token& stop) {
  const Deadline deadline = Clock::now() + kStepLimit;
  std::optional<CmEvent> event;
  while (!(event = channel.next())) {
    if (!wait_for(channel.watch(), deadline, stop))
      fail(Kind::no_connection, "no answer within {} s", kStepLimit.count());
  }
  if (event->type != wanted) fail(Kind::no_connection, "{}", event->text());
}

}  // namespace

bool has_rdma_device() {
  int count = 0;
  const Handle<ibv_device*, ibv_free_device_list> devices(ibv_get_device_list(&count));
  return devices && count > 0;
}

std::unique_ptr<Link> connect_rdma_link(const Address& service, const wire::Token& token,
                                        const std::stop_token& stop, uint8_t traffic_class) {
  CmEndpoint endpoint;
  endpoint.id = endpoint.channel.make_id();
  rdma_cm_id* id = endpoint.id.get();
  check(rdma_resolve_addr(id, nullptr, service.get(), kResolveMilliseconds), Kind::no_connection,
        "rdma_resolve_addr");
  await(endpoint.channel, RDMA_CM_EVENT_ADDR_RESOLVED, stop);
  set_ack_timeout(id);
  if (traffic_class != 0) {
    check(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class, sizeof traffic_class),
          Kind::no_connection, "cannot set the traffic class");
  }
  check(rdma_resolve_route(id, kResolveMilliseconds), Kind::no_connection, "rdma_resolve_route");
  await(endpoint.channel, RDMA_CM_EVENT_ROUTE_RESOLVED, stop);

  auto link = std::make_unique<RdmaLink>(std::move(endpoint), true);
  const auto ticket = wire::encode(wire::Ticket{.token = token});
  rdma_conn_param parameters = connection_parameters();
  parameters.private_data = ticket.data();
  parameters.private_data_len = ticket.size();
  check(rdma_connect(id, &parameters), Kind::no_connection, "rdma_connect");
  await(link->endpoint().channel, RDMA_CM_EVENT_ESTABLISHED, stop);
  return link;
}

}  // namespace fw
