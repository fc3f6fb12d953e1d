// A rail is a path from one of this host's RDMA ports to one of the service's. A job's lanes use them all.
#pragma once

#include <set>

#include "client/connect/race.h"
#include "client/output/summary.h"
#include "transfer/conversation.h"
#include "transport/socket.h"

namespace fw {

// Spends a grant's tickets on links.
class GrantedLanes {
 public:
  explicit GrantedLanes(const pb::Grant& granted) : grant(granted) {}

  bool complete() const { return links.size() >= grant.lanes(); }
  wire::Token take_ticket();
  void add(std::unique_ptr<Link> link, const wire::Token& ticket);

  const pb::Grant& grant;
  Links links;
  pb::Start start;

 private:
  int next_ticket_ = 0;
};

// Lives as long as the job, and remembers from one session to the next.
class Rails {
 public:
  Rails(const Routing& routing, Console& console, Summary& summary, std::stop_token stop);

  // Whether the user will have no TCP.
  bool required() const { return routing_.transport == Transport::rdma || !routing_.rails.empty(); }

  // Enough lanes for each of this host's ports to have as many.
  uint32_t even_lanes(uint32_t lanes);

  // Deals the lanes over the rails that connect. Returns why none did.
  std::string connect(const Address& service, GrantedLanes& lanes);

  // Where the service has been reached.
  const std::vector<Address>& proven() const { return proven_; }

  // The chosen rails that are addresses, with this port.
  std::vector<Address> chosen_addresses(uint16_t port) const;

 private:
  struct Live {
    Address address;
    RailUse use;
  };

  std::vector<Address> candidates(const pb::Grant& grant, const Address& service) const;
  std::vector<Live> scout(const std::vector<Address>& addresses, GrantedLanes& lanes, std::string& why_not);
  void await_scouts(Race<std::unique_ptr<Link>>& race, Deadline began, size_t hopeful) const;
  void spread(std::vector<Live>& rails, GrantedLanes& lanes);
  void record(const std::vector<Live>& rails);
  bool is_chosen(const RailUse& rail) const;
  void report_unusable(const Address& address, const Error& error);

  const Routing routing_;
  Console& console_;
  Summary& summary_;
  const std::stop_token stop_;
  std::set<std::string> chosen_hosts_;
  std::set<std::string> chosen_ports_;
  uint32_t local_ports_ = 0;
  std::vector<Address> proven_;
  std::set<std::string> silent_;  // Addresses that kept a session waiting in vain.
  std::set<std::string> reported_;
};

}  // namespace fw
