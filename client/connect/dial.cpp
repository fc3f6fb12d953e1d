#include "client/connect/dial.h"

#include "base/random.h"
#include "base/text.h"
#include "client/connect/race.h"
#include "transport/rdma/rdma.h"
#include "transport/tcp/tcp_link.h"

namespace fw {
namespace {

// The address that the user typed is preferred unless it has been silent for this long.
constexpr std::chrono::seconds kHeadStart{1};

}  // namespace

Dialler::Dialler(Remote remote, const Key& key, const Routing& routing, Console& console, Summary& summary,
                 std::stop_token stop)
    : remote_(std::move(remote)),
      key_(key),
      transport_(routing.transport),
      console_(console),
      summary_(summary),
      stop_(std::move(stop)),
      rails_(routing, console, summary, stop_) {
  fill_random(job_);
  if (remote_.by_ssh()) far_end_ = std::make_unique<FarEnd>(remote_, key, routing.ssh);
}

void Dialler::session(pb::Request request, RingShape ring,
                      const std::function<void(Conversation&, LaneSet&)>& work) {
  if (far_end_) remote_ = far_end_->reach(request, stop_);
  Fd socket = connect_commands();
  const Address service = Address::of_peer(socket.get());
  Conversation conversation(connect_tls(std::move(socket), key_, stop_));
  if (first_host_.empty()) first_host_ = service.host();
  conversation.on_warning = [this](const pb::Fault& fault) {
    summary_.warn({"", fault.kind(), fault.message()});
  };
  const std::stop_callback on_stop(stop_, [&] {
    conversation.interrupt({Kind::interrupted, "interrupted; the same command resumes"});
  });
  try {
    conversation.greet();
    LaneSet lanes = open_lanes(conversation, std::move(request), ring, service);
    work(conversation, lanes);
  } catch (const std::exception& exception) {
    conversation.abort(as_error(exception));
    throw;
  }
}

LaneSet Dialler::open_lanes(Conversation& conversation, pb::Request request, RingShape ring,
                            const Address& service) {
  const bool wants_rdma = transport_ != Transport::tcp && ring.lanes > 0;
  std::string why_not = wants_rdma ? why_no_rdma_here(ring) : "";
  request.set_rdma(wants_rdma && why_not.empty());
  request.set_fell_back(wants_rdma && !why_not.empty());
  const pb::Grant grant = ask_for(conversation, request, ring);

  GrantedLanes lanes(grant);
  if (request.rdma()) why_not = rails_.connect(service, lanes);
  if (lanes.links.empty()) {
    if (wants_rdma) fall_back(why_not);
    while (!lanes.complete()) {
      const wire::Token ticket = lanes.take_ticket();
      lanes.add(connect_tcp_link(service, ticket, stop_), ticket);
    }
  }
  summary_.transport = lanes.links.empty() ? Transport::tcp : lanes.links.front()->transport();
  pb::Message message;
  *message.mutable_start() = lanes.start;
  conversation.send(message);
  LaneSet set{std::move(lanes.links), grant.slots(), !request.unencrypted()};
  // The pace is the session's own, since a broken one leaves parcels in its line.
  set.gauges = std::make_shared<Gauges>(rate_, summary_.stalls);
  return set;
}

// The typed address may lie on the rail that has failed, so a reconnection tries the others too.
Fd Dialler::connect_commands() const {
  const auto typed = [remote = remote_](const std::stop_token& stop) {
    return connect_tcp(Address::resolve(remote.host, remote.port), stop);
  };
  std::vector<Address> others = rails_.proven();
  std::erase_if(others, [&](const Address& address) { return address.host() == first_host_; });
  if (others.empty()) return typed(stop_);

  Race<Fd> race(stop_);
  race.enter(typed);
  if (!race.await_winner(Clock::now() + kHeadStart)) {
    for (const Address& address : others)
      race.enter(
          [other = address.with_port(remote_.port)](const auto& stop) { return connect_tcp({other}, stop); });
    race.await_winner(Clock::now() + kSilenceLimit);
  }
  auto entrants = race.finish();
  for (auto& entrant : entrants) {
    if (entrant.prize) return std::move(*entrant.prize);
  }
  throw Error(entrants.front().error);
}

std::vector<Address> Dialler::guess_rdma_addresses() const {
  const uint16_t port = remote_.port + 1;
  const std::vector<Address> chosen = rails_.chosen_addresses(port);
  return chosen.empty() ? Address::resolve(remote_.host, port) : chosen;
}

// Widens the ring to the rails, and shrinks it to the memlock limit, if that is enough.
std::string Dialler::why_no_rdma_here(RingShape& ring) {
  if (!has_rdma_device()) return "this host has no RDMA device";
  ring.lanes = rails_.even_lanes(ring.lanes);
  const std::optional<RingShape> fitted = ring.within(pinning_limit().value_or(UINT64_MAX));
  if (!fitted) return memlock_advice(kSmallestRing.bytes());
  if (fitted->bytes() < ring.bytes())
    console_.note("using fewer buffers: for full speed, " + memlock_advice(ring.bytes()));
  ring = *fitted;
  return {};
}

// Waits for the job's turn.
pb::Grant Dialler::ask_for(Conversation& conversation, const pb::Request& options, RingShape ring) {
  pb::Message message;
  pb::Request& request = *message.mutable_request() = options;
  request.set_job(job_.data(), job_.size());
  request.set_volume(remote_.volume);
  request.set_folder(remote_.folder);
  request.set_reconnections(summary_.reconnections);
  request.set_had_errors(summary_.exit_status() != 0);
  request.set_lanes(ring.lanes);
  request.set_slots(ring.slots);
  conversation.send(message);

  put_off_ = true;
  while ((message = conversation.receive()).has_queued_behind()) {
    console_.note(
        fmt::format("the service is busy; queued behind {}", count_of(message.queued_behind(), "job")));
  }
  if (!message.has_grant()) Conversation::refuse(message);
  put_off_ = false;
  const pb::Grant& grant = message.grant();
  if (grant.lanes() > ring.lanes || (grant.lanes() == 0) != (ring.lanes == 0) ||
      grant.slots() < kFewestSlots || grant.slots() > ring.slots) {
    fail(Kind::protocol, "the service granted lanes that were not asked for");
  }
  return grant;
}

void Dialler::fall_back(const std::string& why) {
  if (rails_.required()) fail(Kind::no_connection, "{}; --transport tcp needs no RDMA", why);
  if (std::exchange(summary_.why_tcp, why) != why) console_.note("using TCP, since " + why);
}

void Dialler::will_seal() {
  if (far_end_) far_end_->will_seal();
}

}  // namespace fw
