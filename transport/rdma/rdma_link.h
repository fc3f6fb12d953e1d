// A link over one reliable queue pair. A parcel is an RDMA WRITE, and every notice a SEND.
//
// The device's asynchronous events are left unread. Whatever ends a queue pair also fails its posted receives
// or its pulse, and events that nobody has fetched hold up no teardown.
#pragma once

#include <deque>

#include "transport/rdma/cm.h"
#include "transport/rdma/device.h"

namespace fw {

// A connection's id, with the channel that its events arrive on.
struct CmEndpoint {
  CmChannel channel;
  CmId id;
};

class RdmaLink final : public Link {
 public:
  // Makes the queue pair and posts its receives. Connect or accept after this. A request that cannot be
  // served is told why.
  RdmaLink(CmEndpoint endpoint, bool connected_here);
  ~RdmaLink() override;

  const CmEndpoint& endpoint() const { return endpoint_; }

  // The private data to accept with, and its reading at the side that connected.
  std::vector<uint8_t> welcome() const;
  void take_welcome(const CmEvent& established);

  Transport transport() const override { return Transport::rdma; }
  int numa_node() const override { return port_.numa_node; }
  LinkFacts facts() const override;
  void send_from(const Slots& buffers) override;
  uint32_t receive_into(const Slots& slots) override;
  void post(const wire::Notice& notice) override { backlog_.push_back({notice}); }
  void write(uint32_t buffer, const wire::Notice& full, const wire::Notice& ring) override;
  void progress(LinkEvents& events) override;
  void watch(std::vector<pollfd>& watched) override;

 private:
  struct Outgoing {
    wire::Notice notice;
    std::optional<uint32_t> buffer;
    uint64_t remote_address = 0;
    uint32_t remote_key = 0;
  };

  // On a page of their own, so that pinning them pins nothing else.
  struct alignas(kBlockBytes) NoticeBuffers {
    std::array<wire::Encoded<wire::Notice>, kReceiveDepth> incoming;
    std::array<wire::Encoded<wire::Notice>, kSendDepth> outgoing;
    std::array<uint8_t, 8> pulse;  // Read at the service's end, and written at the client's. Never looked at.
  };

  using Region = Handle<ibv_mr, ibv_dereg_mr>;

  void check_port() const;
  void make_queues();
  Region pin(Bytes memory, unsigned access) const;
  void post_receive(uint32_t index);
  void post_send(ibv_send_wr& first) const;
  void check_posted(int result) const;
  void post_backlog();
  void take_pulse();
  void complete(const ibv_wc& completion, LinkEvents& events);
  bool can_post() const { return !backlog_.empty() && sends_posted_ + 2 <= kSendDepth; }

  // Destroyed from the bottom up, which is the order that verbs require.
  CmEndpoint endpoint_;
  const RdmaPort port_;
  std::unique_ptr<NoticeBuffers> notices_ = std::make_unique<NoticeBuffers>();
  Handle<ibv_pd, ibv_dealloc_pd> domain_;  // Our own, so that no other peer can use our keys.
  Region notice_region_;
  Region pulse_region_;
  Region slot_region_;
  Handle<ibv_comp_channel, ibv_destroy_comp_channel> completion_channel_;
  Handle<ibv_cq, ibv_destroy_cq> completions_;
  Handle<rdma_cm_id, rdma_destroy_qp> queue_pair_;

  const Slots* buffers_ = nullptr;
  std::deque<Outgoing> backlog_;
  uint32_t sends_posted_ = 0;  // A card frees a place in the send queue only when its completion is polled.
  uint32_t next_outgoing_ = 0;

  // The connecting side's.
  wire::Welcome peer_;
  std::string peer_port_;
  Fd pulse_timer_;
  Deadline pulse_due_;
  uint32_t quiet_beats_ = 0;  // Counted, not timed, so that a process that was suspended blames nobody.
  bool pulse_posted_ = false;
};

}  // namespace fw
