// Setting up a session with a service: the command channel, admission, and lanes on the best transport.
#pragma once

#include "client/remote.h"
#include "client/summary.h"
#include "transfer/lane_thread.h"
#include "transport/ring.h"

namespace fw {

class Dialler {
 public:
  // With no `transport`, it takes RDMA where that connects, and otherwise says why it took TCP.
  Dialler(Remote remote, const Key& key, std::optional<Transport> transport, Console& console,
          Summary& summary, std::stop_token stop);

  // Runs one session. `request` needs only its options. If `work` throws, the service is told why.
  void session(pb::Request request, RingShape ring, const std::function<void(Conversation&, LaneSet&)>& work);

  void limit_rate(uint64_t bytes_a_second) { rate_ = bytes_a_second; }

  // Whether the last session ended while it waited for its turn, as when the service restarts.
  bool was_put_off() const { return put_off_; }

 private:
  struct Lanes;

  std::string why_no_rdma_here(RingShape& ring) const;
  pb::Grant await_grant(Conversation& conversation);
  std::string try_rdma(const pb::Grant& grant, const Address& service, Lanes& lanes) const;
  void fall_back(const std::string& why);

  const Remote remote_;
  const Key key_;
  const std::optional<Transport> transport_;
  Console& console_;
  Summary& summary_;
  const std::stop_token stop_;
  wire::Token job_{};
  uint64_t rate_ = 0;
  bool put_off_ = false;
};

}  // namespace fw
