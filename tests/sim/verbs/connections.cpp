// The connection manager. Only loopback addresses have the device, and a port is an abstract Unix socket.
#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/un.h>

#include <cstring>

#include "card.h"

namespace fw::sim {
namespace {

using Stage = Id::Stage;

constexpr int kNoListener = 8;

// Large enough for either family, whose ports lie at the same offset.
using Address = sockaddr_in6;

Address copy_of(const sockaddr* address) {
  Address copy{};
  std::memcpy(&copy, address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  return copy;
}

std::string host_of(const Address& address) {
  sockaddr_in ipv4{};
  std::memcpy(&ipv4, &address, sizeof ipv4);
  std::array<char, INET6_ADDRSTRLEN> text{};
  const void* host =
      address.sin6_family == AF_INET ? static_cast<const void*>(&ipv4.sin_addr) : &address.sin6_addr;
  inet_ntop(address.sin6_family, host, text.data(), text.size());
  const std::string result = text.data();
  return result == "0.0.0.0" || result == "::" ? "*" : result;
}

bool has_device(const std::string& host) {
  return host.starts_with("127.") || host == "::1";
}

// `call` is bind or connect.
bool attach(const Id& id, decltype(connect) call, const std::string& host, uint16_t network_port) {
  sockaddr_un name{.sun_family = AF_UNIX};
  fmt::format_to(name.sun_path + 1, "sim-verbs/{}/{}/{}", static_cast<int>(id.ps), host, ntohs(network_port));
  return call(id.socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
}

int bind_id(Id& id, Address address) {
  const std::string host = host_of(address);
  if (host != "*" && !has_device(host)) return fail_with(ENODEV);
  id.socket = Fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  const bool any_port = address.sin6_port == 0;
  for (;;) {
    if (any_port) address.sin6_port = htons(32768 + std::random_device()() % 28000);
    if (attach(id, bind, host, address.sin6_port)) break;
    if (!any_port || errno != EADDRINUSE) return -1;
  }
  id.route.addr.src_sin6 = address;
  id.verbs = host == "*" ? nullptr : &device().context;
  id.stage = Stage::bound;
  return 0;
}

Message handshake(Message::Type type, const void* private_data, uint8_t length, uint8_t limit) {
  require(length <= limit, "private data is at most 56 bytes to connect, 196 to accept and 148 to reject");
  Message message{.type = type};
  if (private_data) std::memcpy(message.data.data(), private_data, length);
  return message;
}

Message handshake(Id& id, Message::Type type, const rdma_conn_param* given, uint8_t limit) {
  const rdma_conn_param parameters =
      given ? *given
            : rdma_conn_param{.responder_resources = kMaxReadDepth, .initiator_depth = kMaxReadDepth};
  require(id.qp, "a queue pair is made before connecting or accepting");
  for (const uint8_t depth : {parameters.initiator_depth, parameters.responder_resources}) {
    require(depth <= kMaxReadDepth || depth == RDMA_MAX_INIT_DEPTH, "READ depths are within the device's");
  }
  Message message = handshake(type, parameters.private_data, parameters.private_data_len, limit);
  message.from = id.route.addr.src_sin6;
  message.to = id.route.addr.dst_sin6;
  message.initiator_depth = id.initiator_depth = std::min(parameters.initiator_depth, kMaxReadDepth);
  message.responder_resources = std::min(parameters.responder_resources, kMaxReadDepth);
  return message;
}

}  // namespace

Id* make_id(rdma_event_channel* channel, void* context) {
  auto* id = new Id{};
  id->channel = channel;
  id->context = context;
  id->ps = RDMA_PS_TCP;
  id->qp_type = IBV_QPT_RC;
  id->port_num = 1;
  ++static_cast<EventChannel*>(channel)->ids;
  return id;
}

}  // namespace fw::sim

using namespace fw::sim;

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** result, void* context, rdma_port_space space) {
  const std::lock_guard lock(device().mutex);
  require(channel && (space == RDMA_PS_TCP || space == RDMA_PS_UDP),
          "an id has an event channel, and is in the TCP or the UDP port space");
  *result = make_id(channel, context);
  (*result)->ps = space;
  return 0;
}

int rdma_destroy_id(rdma_cm_id* handle) {
  const std::unique_ptr<Id> id(static_cast<Id*>(handle));
  require(!id->qp, "an id outlives its queue pair");
  id->listener.reset();
  std::unique_lock lock(device().mutex);
  auto* channel = static_cast<EventChannel*>(id->channel);
  for (const auto& event : withdraw_events(*id, lock)) {
    if (!event->listen_id) continue;
    --static_cast<EventChannel*>(event->id->channel)->ids;  // A request that nobody saw.
    delete static_cast<Id*>(event->id);
  }
  --channel->ids;
  return 0;
}

int rdma_set_option(rdma_cm_id* handle, int level, int name, void*, size_t size) {
  const std::lock_guard lock(device().mutex);
  const Stage stage = static_cast<Id*>(handle)->stage;
  const bool one_byte = name == RDMA_OPTION_ID_TOS || name == RDMA_OPTION_ID_ACK_TIMEOUT;
  require(level == RDMA_OPTION_ID && size == (one_byte ? 1 : sizeof(int)), "an option has its exact size");
  require(name != RDMA_OPTION_ID_TOS || stage != Stage::route_resolved,
          "TOS is set before the route is resolved");
  require(name != RDMA_OPTION_ID_REUSEADDR || stage == Stage::idle, "REUSEADDR is set before binding");
  return 0;
}

int rdma_bind_addr(rdma_cm_id* handle, sockaddr* address) {
  const std::lock_guard lock(device().mutex);
  Id& id = *static_cast<Id*>(handle);
  require(id.stage == Stage::idle, "an id is bound once");
  return bind_id(id, copy_of(address));
}

int rdma_listen(rdma_cm_id* handle, int) {
  const std::lock_guard lock(device().mutex);
  Id& id = *static_cast<Id*>(handle);
  require(id.stage == Stage::bound, "an id is bound before it listens");
  if (listen(id.socket.get(), SOMAXCONN) != 0) return -1;
  id.stage = Stage::listening;
  id.listener = std::make_unique<Listener>(id);
  return 0;
}

int rdma_resolve_addr(rdma_cm_id* handle, sockaddr*, sockaddr* destination, int) {
  const std::lock_guard lock(device().mutex);
  Id& id = *static_cast<Id*>(handle);
  require(id.stage == Stage::idle || id.stage == Stage::bound, "an id resolves one address");
  Address source = id.route.addr.dst_sin6 = copy_of(destination);
  source.sin6_port = 0;
  if (!has_device(host_of(source))) {
    raise_event(id, RDMA_CM_EVENT_ADDR_ERROR, -ENODEV);
    return 0;
  }
  if (id.stage == Stage::idle && bind_id(id, source) != 0) return -1;
  id.verbs = &device().context;
  id.stage = Stage::address_resolved;
  raise_event(id, RDMA_CM_EVENT_ADDR_RESOLVED);
  return 0;
}

int rdma_resolve_route(rdma_cm_id* handle, int) {
  const std::lock_guard lock(device().mutex);
  Id& id = *static_cast<Id*>(handle);
  require(id.stage == Stage::address_resolved, "the address is resolved before the route");
  id.stage = Stage::route_resolved;
  raise_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
  return 0;
}

int rdma_connect(rdma_cm_id* handle, rdma_conn_param* parameters) {
  const std::lock_guard lock(device().mutex);
  Id& id = *static_cast<Id*>(handle);
  require(id.stage == Stage::route_resolved, "the route is resolved before connecting");
  if (id.ps == RDMA_PS_UDP) {
    // SIDR is not carried: the question learns only that nobody answers it. The lab has the real thing.
    raise_event(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    return 0;
  }
  const Message request = handshake(id, Message::Type::request, parameters, kConnectPrivateData);
  const uint16_t port = request.to.sin6_port;
  if (attach(id, connect, host_of(request.to), port) || attach(id, connect, "*", port)) {
    transmit(id.socket, request);
    id.stage = Stage::connecting;
    id.card = std::make_unique<Card>(id);
  } else {
    id.stage = Stage::ended;
    raise_event(id, RDMA_CM_EVENT_REJECTED, kNoListener, std::array<std::byte, kRejectPrivateData>{});
  }
  return 0;
}

int rdma_accept(rdma_cm_id* handle, rdma_conn_param* parameters) {
  const std::lock_guard lock(device().mutex);
  Id& id = *static_cast<Id*>(handle);
  require(id.stage == Stage::requested, "a request is answered once");
  if (!transmit(id.socket, handshake(id, Message::Type::accept, parameters, kAcceptPrivateData))) {
    return fail_with(EINVAL);  // The client has left.
  }
  id.qp->state = IBV_QPS_RTS;
  id.stage = Stage::connecting;
  id.card = std::make_unique<Card>(id);
  return 0;
}

int rdma_reject(rdma_cm_id* handle, const void* private_data, uint8_t length) {
  const std::lock_guard lock(device().mutex);
  Id& id = *static_cast<Id*>(handle);
  if (id.stage != Stage::requested) return fail_with(EINVAL);
  id.stage = Stage::ended;
  transmit(id.socket, handshake(Message::Type::reject, private_data, length, kRejectPrivateData));
  return 0;
}

int rdma_disconnect(rdma_cm_id* handle) {
  const std::lock_guard lock(device().mutex);
  Id& id = *static_cast<Id*>(handle);
  if (id.qp) id.queue_pair()->fail(IBV_WC_WR_FLUSH_ERR);
  return id.card ? 0 : fail_with(EINVAL);
}
