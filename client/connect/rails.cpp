#include "client/connect/rails.h"

#include <fmt/format.h>

#include "transport/rdma/ports.h"
#include "transport/rdma/rdma.h"

namespace fw {
namespace {

using namespace std::chrono_literals;

// Longer than all the steps of a connection together take to fail by themselves.
constexpr auto kFullWait = 12s;
// How long a rail may lag behind the first. A lost ARP request is repeated after a second.
constexpr auto kGrace = 1500ms;
// For what was silent before. A rail that has been mended connects in a fraction of this.
constexpr auto kGlance = 250ms;

// Empty if it is not an address.
std::optional<std::string> as_host(std::string text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  try {
    return Address::resolve(text, 0, true).front().host();
  } catch (const Error&) {
    return std::nullopt;
  }
}

// "mlx5_0" names all the ports of that device.
std::set<std::string> ports_named(const std::string& name) {
  std::set<std::string> named;
  std::vector<std::string> all;
  for (const RdmaPort& port : rdma_ports()) {
    all.push_back(port.name());
    if (name == port.device || name == port.name()) named.insert(port.name());
  }
  if (!named.empty()) return named;
  fail(Kind::usage,
       "--rail '{}' is neither an IP address of the service nor an RDMA port of this host, which has {}",
       name, all.empty() ? "none" : fmt::to_string(fmt::join(all, ", ")));
}

bool same_ports(const RailUse& one, const RailUse& other) {
  return one.port == other.port && one.peer_port == other.peer_port;
}

std::string describe(const RailUse& rail) {
  return fmt::format("{} to {}", rail.port, rail.address);
}

}  // namespace

wire::Token GrantedLanes::take_ticket() {
  if (next_ticket_ == grant.tickets_size()) fail(Kind::protocol, "the service gave too few tickets");
  return sixteen_bytes(grant.tickets(next_ticket_++));
}

void GrantedLanes::add(std::unique_ptr<Link> link, const wire::Token& ticket) {
  links.push_back(std::move(link));
  start.add_tickets(ticket.data(), ticket.size());
}

Rails::Rails(const Routing& routing, Console& console, Summary& summary, std::stop_token stop)
    : routing_(routing), console_(console), summary_(summary), stop_(std::move(stop)) {
  if (!routing.rails.empty() && routing.transport == Transport::tcp)
    fail(Kind::usage, "--rail chooses RDMA ports, so it cannot go with --transport tcp");
  for (const std::string& name : routing.rails) {
    if (const std::optional<std::string> host = as_host(name)) {
      chosen_hosts_.insert(*host);
    } else {
      chosen_ports_.merge(ports_named(name));
    }
  }
}

uint32_t Rails::even_lanes(uint32_t lanes) {
  local_ports_ = count_active_rdma_ports();
  if (routing_.lanes != 0) return lanes;
  const size_t rails = routing_.rails.empty() ? local_ports_ : chosen_hosts_.size() + chosen_ports_.size();
  return std::min<uint32_t>(round_up(lanes, std::max<size_t>(rails, 1)), kMostLanes);
}

std::vector<Address> Rails::chosen_addresses(uint16_t port) const {
  std::vector<Address> addresses;
  for (const std::string& host : chosen_hosts_)
    addresses.push_back(Address::resolve(host, port, true).front());
  return addresses;
}

bool Rails::is_chosen(const RailUse& rail) const {
  return routing_.rails.empty() || chosen_hosts_.contains(rail.address) || chosen_ports_.contains(rail.port);
}

// The address that the user typed comes first. The service's loopback is ours only if we reached it that way.
std::vector<Address> Rails::candidates(const pb::Grant& grant, const Address& service) const {
  std::vector<Address> addresses;
  std::set<std::string> offered;
  for (const pb::Grant::Endpoint& endpoint : grant.rdma()) {
    const Address address = Address::resolve(endpoint.address(), endpoint.port(), true).front();
    if (address.is_loopback() && !service.is_loopback()) continue;
    offered.insert(address.host());
    // Which of our ports an address takes is known only once it has connected.
    if (chosen_ports_.empty() && !is_chosen({.address = address.host()})) continue;
    addresses.insert(address.host() == service.host() ? addresses.begin() : addresses.end(), address);
  }
  for (const std::string& host : chosen_hosts_) {
    if (offered.empty() || offered.contains(host) || !proven_.empty()) continue;
    fail(Kind::usage, "--rail {} is not an RDMA address of the service, which has {}", host,
         fmt::join(offered, ", "));
  }
  addresses.resize(std::min<size_t>(addresses.size(), kMostLanes));
  return addresses;
}

std::string Rails::connect(const Address& service, GrantedLanes& lanes) {
  const pb::Grant& grant = lanes.grant;
  std::string why_not = "the service offers no RDMA: " +
                        (grant.rdma().empty() ? grant.why_no_rdma() : "it is on loopback only");
  std::vector<Live> rails = scout(candidates(grant, service), lanes, why_not);
  spread(rails, lanes);
  record(rails);
  for (const std::string& port : chosen_ports_) {
    const auto leaves_by_it = [&](const Live& rail) { return rail.use.port == port; };
    if (lanes.links.size() > rails.size() && std::none_of(rails.begin(), rails.end(), leaves_by_it))
      summary_.warn(problem_with(
          "", {Kind::no_connection, "going on without " + port + ", which reached no port of the service"}));
  }
  return why_not;
}

// `hopeful` counts the addresses that have not kept an earlier session waiting.
void Rails::await_scouts(Race<std::unique_ptr<Link>>& race, Deadline began, size_t hopeful) const {
  race.await_winner(began + (hopeful > 0 || required() ? kFullWait : kGlance));
  // The first to connect shows how long a sound rail takes on this host.
  const Clock::duration pace = Clock::now() - began;
  if (race.await_winner(Clock::now())) {
    const bool named = !chosen_hosts_.empty() && proven_.empty();
    const bool expects_more = hopeful > 1 && local_ports_ > 1;
    race.await_all(named ? began + kFullWait : Clock::now() + pace + (expects_more ? kGrace : kGlance));
  }
}

// Connects one lane to every address at once, and keeps one for each pair of ports.
std::vector<Rails::Live> Rails::scout(const std::vector<Address>& addresses, GrantedLanes& lanes,
                                      std::string& why_not) {
  const Deadline began = Clock::now();
  Race<std::unique_ptr<Link>> race(stop_);
  std::vector<wire::Token> tickets;
  size_t hopeful = 0;
  for (const Address& address : addresses) {
    race.enter([address, ticket = tickets.emplace_back(lanes.take_ticket()),
                traffic_class = lanes.grant.traffic_class()](const std::stop_token& stop) {
      return connect_rdma_link(address, ticket, stop, traffic_class);
    });
    hopeful += !silent_.contains(address.host());
  }
  await_scouts(race, began, hopeful);

  auto entrants = race.finish();
  std::vector<Live> rails;
  std::vector<std::string> reasons;
  for (size_t index = 0; index < entrants.size(); ++index) {
    const Address& address = addresses[index];
    auto& [link, error, ended] = entrants[index];
    silent_.erase(address.host());
    if (!link) {
      if (ended > began + kGrace) silent_.insert(address.host());
      reasons.push_back(fmt::format("cannot connect by RDMA to {}: {}", address.text(), error.what()));
      continue;
    }
    const LinkFacts facts = (*link)->facts();
    const RailUse use{facts.port, facts.peer_port, address.host(), 1};
    if (!is_chosen(use)) {
      reasons.push_back(
          fmt::format("{} is reached through {}, which --rail leaves out", use.address, use.port));
    } else if (!lanes.complete() && std::none_of(rails.begin(), rails.end(), [&](const Live& rail) {
                 return same_ports(rail.use, use);
               })) {
      lanes.add(std::move(*link), tickets[index]);
      rails.push_back({address, use});
    }
  }
  if (!reasons.empty()) why_not = fmt::to_string(fmt::join(reasons, "; "));
  for (size_t index = 0; index < entrants.size() && !rails.empty(); ++index) {
    if (!entrants[index].prize) report_unusable(addresses[index], entrants[index].error);
  }
  return rails;
}

// A rail that takes no more lanes keeps those that it has.
void Rails::spread(std::vector<Live>& rails, GrantedLanes& lanes) {
  std::deque<Live*> turns;
  for (Live& rail : rails) turns.push_back(&rail);
  for (; !lanes.complete() && !turns.empty(); turns.pop_front()) {
    Live& rail = *turns.front();
    const wire::Token ticket = lanes.take_ticket();
    try {
      lanes.add(connect_rdma_link(rail.address, ticket, stop_, lanes.grant.traffic_class()), ticket);
      ++rail.use.lanes;
      turns.push_back(&rail);
    } catch (const Error& error) {
      if (error.kind() == Kind::interrupted) throw;
      console_.note(fmt::format("no more lanes on the rail {}: {}", describe(rail.use), error.what()));
    }
  }
}

void Rails::report_unusable(const Address& address, const Error& error) {
  if (!reported_.insert(address.host()).second) return;
  const std::string text = fmt::format("going on without the rail to {}: {}", address.host(), error.what());
  if (chosen_hosts_.contains(address.host())) {
    summary_.warn(problem_with("", {Kind::no_connection, text}));
  } else {
    console_.note(text);
  }
}

void Rails::record(const std::vector<Live>& rails) {
  std::vector<RailUse>& used = summary_.rails;
  const size_t known = used.size();
  for (RailUse& earlier : used) earlier.lost = true;
  for (const Live& rail : rails) {
    const auto found =
        std::find_if(used.begin(), used.end(), [&](const RailUse& use) { return same_ports(use, rail.use); });
    if (found == used.end()) proven_.push_back(rail.address);
    (found == used.end() ? used.emplace_back() : *found) = rail.use;
  }
  if (used.size() == known || rails.size() < 2) return;
  std::vector<std::string> names;
  names.reserve(rails.size());
  for (const Live& rail : rails) names.push_back(describe(rail.use));
  console_.note(fmt::format("using {} rails: {}", names.size(), fmt::join(names, ", ")));
}

}  // namespace fw
