// Setting up a session with a service: the command channel, admission, and lanes on the best transport.
#pragma once

#include "client/connect/far_end.h"
#include "client/connect/rails.h"
#include "client/connect/remote.h"
#include "client/output/summary.h"
#include "transfer/lanes/lane_thread.h"
#include "transport/ring.h"

namespace fw {

class Dialler {
 public:
  Dialler(Remote remote, const Key& key, const Routing& routing, Console& console, Summary& summary,
          std::stop_token stop);

  bool has_answered() const { return !first_host_.empty(); }

  // Where a service that has not answered would listen for RDMA.
  std::vector<Address> guess_rdma_addresses() const;

  // Runs one session. `request` needs only its options. If `work` throws, the service is told why.
  void session(pb::Request request, RingShape ring, const std::function<void(Conversation&, LaneSet&)>& work);

  void limit_rate(uint64_t bytes_a_second) { rate_ = bytes_a_second; }

  // Whether the last session ended while it waited for its turn, as when the service restarts.
  bool was_put_off() const { return put_off_; }

  // Before the first session of a send that adds an ASC MHL generation.
  void will_seal();

 private:
  Fd connect_commands() const;
  std::string why_no_rdma_here(RingShape& ring);
  LaneSet open_lanes(Conversation& conversation, pb::Request request, RingShape ring, const Address& service);
  pb::Grant ask_for(Conversation& conversation, const pb::Request& options, RingShape ring);
  void fall_back(const std::string& why);

  Remote remote_;
  std::unique_ptr<FarEnd> far_end_;
  const Key key_;
  const std::optional<Transport> transport_;
  Console& console_;
  Summary& summary_;
  const std::stop_token stop_;
  Rails rails_;
  std::string first_host_;
  wire::Token job_{};
  uint64_t rate_ = 0;
  bool put_off_ = false;
};

}  // namespace fw
