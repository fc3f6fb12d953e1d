#include "client/dial.h"

#include "base/text.h"
#include "transport/rdma/rdma.h"
#include "transport/tcp/tcp_link.h"

namespace fw {
namespace {

// The address that the user typed comes first. The service's loopback is ours only if we reached it that way.
std::vector<Address> rdma_addresses(const pb::Grant& grant, const Address& service) {
  std::vector<Address> addresses;
  for (const pb::Grant::Endpoint& endpoint : grant.rdma()) {
    const Address address = Address::resolve(endpoint.address(), endpoint.port(), true).front();
    if (address.is_loopback() && !service.is_loopback()) continue;
    addresses.insert(address.host() == service.host() ? addresses.begin() : addresses.end(), address);
  }
  return addresses;
}

}  // namespace

// Spends a grant's tickets on links.
struct Dialler::Lanes {
  using Connect =
      std::function<std::unique_ptr<Link>(const Address&, const wire::Token&, const std::stop_token&)>;

  void connect_all(const Connect& connect, const Address& address, const std::stop_token& stop) {
    while (links.size() < grant.lanes()) {
      if (next_ticket == grant.tickets_size()) fail(Kind::protocol, "the service gave too few tickets");
      const std::string& ticket = grant.tickets(next_ticket++);
      links.push_back(connect(address, sixteen_bytes(ticket), stop));
      start.add_tickets(ticket);
    }
  }

  const pb::Grant& grant;
  int next_ticket = 0;
  Links links;
  pb::Start start;
};

Dialler::Dialler(Remote remote, const Key& key, std::optional<Transport> transport, Console& console,
                 Summary& summary, std::stop_token stop)
    : remote_(std::move(remote)),
      key_(key),
      transport_(transport),
      console_(console),
      summary_(summary),
      stop_(std::move(stop)) {
  fill_random(job_);
}

void Dialler::session(pb::Request request, RingShape ring,
                      const std::function<void(Conversation&, LaneSet&)>& work) {
  Fd socket = connect_tcp(Address::resolve(remote_.host, remote_.port), stop_);
  const Address service = Address::of_peer(socket.get());
  Conversation conversation(connect_tls(std::move(socket), key_, stop_));
  conversation.on_warning = [this](const pb::Fault& fault) {
    summary_.warn({"", fault.kind(), fault.message()});
  };
  const std::stop_callback on_stop(stop_, [&] {
    conversation.interrupt({Kind::interrupted, "interrupted; the same command resumes"});
  });
  try {
    conversation.greet();
    const bool wants_rdma = transport_ != Transport::tcp && ring.lanes > 0;
    std::string why_not = wants_rdma ? why_no_rdma_here(ring) : "";
    request.set_job(job_.data(), job_.size());
    request.set_volume(remote_.volume);
    request.set_folder(remote_.folder);
    request.set_rdma(wants_rdma && why_not.empty());
    request.set_fell_back(wants_rdma && !why_not.empty());
    request.set_reconnections(summary_.reconnections);
    request.set_had_errors(summary_.exit_status() != 0);
    request.set_lanes(ring.lanes);
    request.set_slots(ring.slots);
    pb::Message message;
    *message.mutable_request() = request;
    conversation.send(message);

    put_off_ = true;
    const pb::Grant grant = await_grant(conversation);
    put_off_ = false;
    if (grant.lanes() > ring.lanes || (grant.lanes() == 0) != (ring.lanes == 0) ||
        grant.slots() < kFewestSlots || grant.slots() > ring.slots) {
      fail(Kind::protocol, "the service granted lanes that were not asked for");
    }
    Lanes lanes{grant};
    if (request.rdma()) why_not = try_rdma(grant, service, lanes);
    if (lanes.links.empty()) {
      if (wants_rdma) fall_back(why_not);
      lanes.connect_all(connect_tcp_link, service, stop_);
    }
    summary_.transport = lanes.links.empty() ? Transport::tcp : lanes.links.front()->transport();
    *message.mutable_start() = lanes.start;
    conversation.send(message);
    LaneSet set{std::move(lanes.links), grant.slots(), !request.unencrypted()};
    // The pace is the session's own, since a broken one leaves parcels in its line.
    set.gauges = std::make_shared<Gauges>(rate_, summary_.stalls);
    work(conversation, set);
  } catch (const std::exception& exception) {
    conversation.abort(as_error(exception));
    throw;
  }
}

// Shrinks the ring to the memlock limit, if that is enough.
std::string Dialler::why_no_rdma_here(RingShape& ring) const {
  if (!has_rdma_device()) return "this host has no RDMA device";
  const std::optional<RingShape> fitted = ring.within(pinning_limit().value_or(UINT64_MAX));
  if (!fitted) return memlock_advice(kSmallestRing.bytes());
  if (fitted->bytes() < ring.bytes())
    console_.note("using fewer buffers: for full speed, " + memlock_advice(ring.bytes()));
  ring = *fitted;
  return {};
}

pb::Grant Dialler::await_grant(Conversation& conversation) {
  pb::Message message;
  while ((message = conversation.receive()).has_queued_behind()) {
    console_.note(
        fmt::format("the service is busy; queued behind {}", count_of(message.queued_behind(), "job")));
  }
  if (!message.has_grant()) Conversation::refuse(message);
  return message.grant();
}

// Returns why no lane connected. If some did, the job goes on with those.
std::string Dialler::try_rdma(const pb::Grant& grant, const Address& service, Lanes& lanes) const {
  std::string why_not = "the service offers no RDMA: " +
                        (grant.rdma().empty() ? grant.why_no_rdma() : "it is on loopback only");
  for (const Address& address : rdma_addresses(grant, service)) {
    try {
      lanes.connect_all(
          [&](const auto&... where) { return connect_rdma_link(where..., grant.traffic_class()); }, address,
          stop_);
    } catch (const Error& error) {
      if (error.kind() == Kind::interrupted) throw;
      why_not = fmt::format("cannot connect by RDMA to {}: {}", address.text(), error.what());
    }
    if (!lanes.links.empty()) break;
  }
  return why_not;
}

void Dialler::fall_back(const std::string& why) {
  if (transport_ == Transport::rdma) fail(Kind::no_connection, "{}; --transport tcp needs no RDMA", why);
  if (std::exchange(summary_.why_tcp, why) != why) console_.note("using TCP, since " + why);
}

}  // namespace fw
