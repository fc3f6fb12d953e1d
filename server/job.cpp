#include "server/job.h"

#include <fmt/format.h>

#include "base/text.h"
#include "server/log.h"
#include "server/volume.h"
#include "transfer/probe.h"
#include "transfer/receiver.h"
#include "transport/tcp/tcp_link.h"

namespace fw {
namespace {

// A client may try RDMA on every address, and then TCP.
size_t tickets_for(RingShape ring, size_t rdma_addresses) {
  return 2 * size_t{ring.lanes} + rdma_addresses;
}

class Job {
 public:
  Job(const Facilities& facilities, Conversation& conversation, std::string key_name)
      : facilities_(facilities), conversation_(conversation), key_name_(std::move(key_name)) {}

  // Returns what was done, for the log.
  std::string run() {
    conversation_.greet();
    request_ = conversation_.expect(pb::Message::kRequest).request();
    if (request_.probe()) return probe();
    const Volume& volume = permitted_volume();
    pb::Message message;
    pb::Grant& grant = *message.mutable_grant();
    const RingShape ring = choose_ring(grant);
    const Admission::Place place(facilities_.admission,
                                 {key_name_ + '/' + request_.job(), ring, grant.rdma_size() > 0},
                                 conversation_);
    Destination destination(open_volume(request_.volume(), volume), request_.folder(), volume.ownership);

    LaneSet lanes{connect_lanes(message, ring), ring.slots, !request_.unencrypted()};
    const Transport transport = lanes.links.empty() ? Transport::tcp : lanes.links.front()->transport();
    if (const std::optional<std::string> refusal = io_uring_refusal())
      conversation_.warn(Kind::unsupported, "on the service's host, " + *refusal);
    const auto observer = facilities_.metrics.observe(request_.volume(), key_name_, transport);
    const pb::Tally tally = receive({request_.options(), destination, facilities_.ledger, *observer,
                                     facilities_.admission.descriptors_for_a_job()},
                                    conversation_, lanes);
    return fmt::format("{} landed with {}, {} skipped, {} failed, over {}", tally.landed(),
                       format_bytes(tally.landed_bytes()), tally.skipped(), tally.failed(),
                       name_of(transport));
  }

  std::string description() const {
    return fmt::format("key {} to {}", key_name_, join_path(request_.volume(), request_.folder()));
  }

 private:
  // Any key may probe, since it touches no volume.
  std::string probe() {
    pb::Message message;
    const RingShape ring = choose_ring(*message.mutable_grant());
    const Admission::Place place(facilities_.admission,
                                 {key_name_ + '/' + request_.job(), ring, message.grant().rdma_size() > 0},
                                 conversation_);
    LaneSet lanes{connect_lanes(message, ring), ring.slots};
    return "probed with " + format_bytes(serve_probe(conversation_, lanes));
  }

  const Volume& permitted_volume() const {
    const Config& config = facilities_.config;
    const NamedKey& key = config.keys.at(key_name_);
    const std::string& name = request_.volume();
    // Another key's volume looks the same as none.
    if (!config.volumes.contains(name) || !(key.read.contains(name) || key.write.contains(name))) {
      fail(Kind::refused, "there is no volume '{}' for this key; it can write to: {}",
           name.substr(0, kMostNameBytes), fmt::join(key.write, ", "));
    }
    if (!key.write.contains(name))
      fail(Kind::not_admitted, "this key may not write to the volume '{}'", name);
    if (!is_plain_path(request_.folder()))
      fail(Kind::refused, "the destination folder must be a plain path inside the volume");
    if (request_.unencrypted() && !config.allow_unencrypted) {
      fail(Kind::not_admitted,
           "the service does not allow --no-encrypt; drop it, or set allow_unencrypted in the service's {}",
           kConfigFile);
    }
    return config.volumes.at(name);
  }

  // Also says in the grant where RDMA is to be had, or why not.
  RingShape choose_ring(pb::Grant& grant) const {
    const RingShape wanted{std::min(request_.lanes(), kMostLanes),
                           std::clamp(request_.slots(), kFewestSlots, kMostSlots)};
    if (!request_.rdma()) return wanted;
    const RdmaListener::Endpoints endpoints = facilities_.rdma.endpoints();
    const std::optional<RingShape> fitted = wanted.within(facilities_.admission.pinning_budget());
    if (endpoints.addresses.empty() || !fitted) {
      grant.set_why_no_rdma(endpoints.addresses.empty() ? endpoints.why_none
                                                        : memlock_advice(kSmallestRing.bytes()));
      return wanted;
    }
    for (const Address& address : endpoints.addresses) {
      pb::Grant::Endpoint& endpoint = *grant.add_rdma();
      endpoint.set_address(address.host());
      endpoint.set_port(address.port());
    }
    return *fitted;
  }

  Links connect_lanes(pb::Message& message, RingShape ring) {
    pb::Grant& grant = *message.mutable_grant();
    LaneDesk::Booking booking(facilities_.desk, tickets_for(ring, grant.rdma_size()));
    grant.set_lanes(ring.lanes);
    grant.set_slots(ring.slots);
    for (const wire::Token& token : booking.tokens()) grant.add_tickets(token.data(), token.size());
    conversation_.send(message);
    const pb::Start start = conversation_.expect(pb::Message::kStart).start();
    if (static_cast<uint32_t>(start.tickets_size()) > ring.lanes)
      fail(Kind::protocol, "the client started more lanes than it was granted");
    Links links;
    for (const std::string& ticket : start.tickets()) links.push_back(booking.collect(sixteen_bytes(ticket)));
    return links;
  }

  const Facilities& facilities_;
  Conversation& conversation_;
  const std::string key_name_;
  pb::Request request_;
};

void report_failure(const Facilities& facilities, const std::string& who, const Error& error) {
  facilities.metrics.count_error(error.kind());
  log_warning(fmt::format("{}: {}: {}", who, name_of(error.kind()), error.what()));
}

void serve_client(Fd socket, const std::string& peer, const Facilities& facilities,
                  const std::stop_token& stop) {
  std::string key_name;
  const KeyFinder find_key = [&](std::string_view identity) -> std::optional<Key> {
    for (const auto& [name, named] : facilities.config.keys) {
      if (named.key.identity() != identity) continue;
      key_name = name;
      return named.key;
    }
    return std::nullopt;
  };
  Conversation conversation(accept_tls(std::move(socket), find_key, stop));
  const std::stop_callback on_stop(stop, [&] {
    conversation.interrupt({Kind::peer_lost, "the service is stopping"});
  });
  Job job(facilities, conversation, key_name);
  try {
    const std::string done = job.run();
    log_info(fmt::format("{} with {}: {}", peer, job.description(), done));
    conversation.await_hang_up();
  } catch (const std::exception& exception) {
    report_failure(facilities, fmt::format("{} with {}", peer, job.description()), as_error(exception));
    conversation.abort(as_error(exception));
  }
}

}  // namespace

void serve_connection(Fd socket, const Facilities& facilities, const std::stop_token& stop) {
  std::string peer = "a client";
  try {
    peer = Address::of_peer(socket.get()).text();
    if (!accept_if_tcp_link(socket, facilities.desk, stop))
      serve_client(std::move(socket), peer, facilities, stop);
  } catch (const std::exception& exception) {
    report_failure(facilities, peer, as_error(exception));
  }
}

}  // namespace fw
