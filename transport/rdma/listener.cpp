// The passive side of the connection manager.
#include <thread>

#include "base/error.h"
#include "transport/rdma/rdma.h"
#include "transport/rdma/rdma_link.h"

namespace fw {
namespace {

constexpr int kBacklog = 256;
constexpr auto kPresence = wire::encode(wire::Presence{});

// The ids that listen on one address.
struct Listening {
  CmId lanes;
  CmId questions;  // SIDR. Null on iWARP, where it would be a second TCP listener on the same port.
};

}  // namespace

// One id for each address rather than a wildcard, which fails as a whole if any one device refuses it.
class RdmaListener::State {
 public:
  State(const Address& address, uint8_t traffic_class, LaneDesk& desk,
        std::function<void(const std::string&)> complain)
      : address_(address), traffic_class_(traffic_class), desk_(desk), complain_(std::move(complain)) {}

  ~State() {
    thread_.request_stop();
    wakeup_.raise();
  }

  Endpoints endpoints() {
    if (!has_rdma_device()) return {{}, "it has no RDMA device"};
    Endpoints found{{}, "no RDMA device has the address that it listens on"};
    const std::lock_guard lock(mutex_);
    for (const Address& address : address_.is_wildcard() ? local_addresses() : std::vector{address_}) {
      try {
        if (const rdma_cm_id* id = listen(address.with_port(address_.port()))) {
          found.addresses.emplace_back(&id->route.addr.src_addr);
        }
      } catch (const Error& error) {
        found.why_none = error.what();
      }
    }
    return found;
  }

 private:
  // Null if no device has the address.
  const rdma_cm_id* listen(const Address& address) {
    if (const auto known = listeners_.find(address.host()); known != listeners_.end())
      return known->second.lanes.get();
    if (!channel_) {
      channel_.emplace();
      thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
    }
    CmId id = channel_->make_id();
    set_traffic_class(id.get(), traffic_class_);
    const bool bound = rdma_bind_addr(id.get(), address.get()) == 0;
    if (bound ? id->verbs == nullptr : errno == ENODEV) return nullptr;
    if (!bound || rdma_listen(id.get(), kBacklog) != 0) {
      throw system_error(
          Kind::no_connection,
          fmt::format("it cannot listen for RDMA on {}, which another program may have", address.text()));
    }
    const bool has_sidr = id->verbs->device->transport_type == IBV_TRANSPORT_IB;
    Listening listening{std::move(id), has_sidr ? listen_for_questions(address) : nullptr};
    return (listeners_[address.host()] = std::move(listening)).lanes.get();
  }

  // Lanes work without it.
  CmId listen_for_questions(const Address& address) const {
    CmId id = channel_->make_id(RDMA_PS_UDP);
    if (rdma_bind_addr(id.get(), address.get()) == 0 && rdma_listen(id.get(), kBacklog) == 0) return id;
    complain_(system_error(Kind::no_connection, "cannot answer probes by SIDR on " + address.text()).what());
    return nullptr;
  }

  void serve(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      try {
        std::array watched{channel_->watch(), wakeup_.watch()};
        wait_for(watched);
        const std::lock_guard lock(mutex_);
        // One at a time, so that a flood of requests cannot keep the lock from jobs.
        if (const std::optional<CmEvent> event = channel_->next()) handle(*event);
      } catch (const std::exception& error) {
        complain_(fmt::format("an RDMA connection failed: {}", error.what()));
      }
    }
  }

  void handle(const CmEvent& event) {
    if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST) {
      // The device has gone or its address has moved. The next job listens afresh.
      complain_(fmt::format("an RDMA listener ended: {}", event.text()));
      std::erase_if(listeners_, [&](const auto& listener) {
        return listener.second.lanes.get() == event.id || listener.second.questions.get() == event.id;
      });
      return;
    }
    CmId id(event.id);
    if (id->ps == RDMA_PS_UDP) {
      // The reply names no queue pair, so there is nothing to send datagrams to.
      rdma_conn_param reply{.private_data = kPresence.data(), .private_data_len = kPresence.size()};
      rdma_accept(id.get(), &reply);
      return;
    }
    const std::optional<wire::Ticket> ticket = event.carried<wire::Ticket>();
    if (!ticket || !desk_.admit(*ticket, [&] { return accept(std::move(id)); })) turn_away(event.id);
  }

  static std::unique_ptr<Link> accept(CmId requested) {
    CmEndpoint endpoint{CmChannel(), std::move(requested)};
    rdma_cm_id* id = endpoint.id.get();
    endpoint.channel.adopt(id);
    set_ack_timeout(id);
    auto link = std::make_unique<RdmaLink>(std::move(endpoint), false);
    const std::vector<uint8_t> welcome = link->welcome();
    rdma_conn_param parameters = connection_parameters(welcome);
    check(rdma_accept(id, &parameters), Kind::no_connection, "rdma_accept");
    return link;
  }

  const Address address_;
  const uint8_t traffic_class_;
  LaneDesk& desk_;
  const std::function<void(const std::string&)> complain_;
  Wakeup wakeup_;
  std::mutex mutex_;
  std::optional<CmChannel> channel_;  // It cannot be opened until there is a device.
  std::map<std::string, Listening> listeners_;
  std::jthread thread_;
};

RdmaListener::RdmaListener(const Address& address, uint8_t traffic_class, LaneDesk& desk,
                           std::function<void(const std::string&)> complain)
    : state_(std::make_unique<State>(address, traffic_class, desk, std::move(complain))) {}

RdmaListener::~RdmaListener() = default;

RdmaListener::Endpoints RdmaListener::endpoints() {
  return state_->endpoints();
}

}  // namespace fw
