// A simulated RDMA device that stands in for librdmacm and libibverbs, between processes on loopback.
//
// It keeps the strictest rule of any InfiniBand, RoCE or iWARP card, and aborts with the name of a rule that
// is broken. Each connection is a Unix socket that carries descriptions of requests, with a thread at each
// end (card.h) that moves the bytes. docs/reliability.md lists the rules and the settings.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/fd.h"
#include "settings.h"

namespace fw::sim {

inline constexpr uint32_t kMaxInline = 48;          // Intel X722
inline constexpr uint32_t kMaxMessage = 8 << 20;    // Soft-RoCE
inline constexpr uint32_t kMaxQueueDepth = 8192;    // ConnectX
inline constexpr uint8_t kMaxReadDepth = 16;        // ConnectX
inline constexpr uint8_t kConnectPrivateData = 56;  // The InfiniBand connection manager's three fields.
inline constexpr uint8_t kAcceptPrivateData = 196;
inline constexpr uint8_t kRejectPrivateData = 148;

const Settings& settings();

// Aborts, naming the rule and the seed, unless it `holds`.
void require(bool holds, std::string_view rule);

// How the calls that return -1 or null fail.
int fail_with(int number);

// A descriptor that is readable exactly while its queue holds something. Users choose whether it blocks.
class Readiness {
 public:
  Readiness();
  int fd() const { return fd_.get(); }
  void set(bool ready);
  // Returns false, with errno EAGAIN, if the descriptor is not ready and does not block.
  bool await(std::unique_lock<std::mutex>& lock) const;

 private:
  Fd fd_;
  bool ready_ = false;
};

struct Domain : ibv_pd {
  int users = 0;
  Wakeup marker;  // Makes a leaked domain, and so leaked pinned memory, show as a leaked descriptor.
};

struct Region : ibv_mr {
  uint64_t iova = 0;
  unsigned access = 0;
  int requests = 0;  // Posted here and not yet completed.
  int copies = 0;    // A card is writing into it now, without the lock.
};

// Bytes that a key has been checked to cover.
struct Range {
  Region* region = nullptr;
  std::byte* data = nullptr;
  uint32_t length = 0;
};

struct QueuePair;
struct CompletionQueue;

struct CompletionChannel : ibv_comp_channel {
  Readiness readiness;
  std::deque<CompletionQueue*> events;
};

struct Completion {
  ibv_wc wc{};
  QueuePair* owner = nullptr;
  uint32_t send_slots = 0;  // Its own, and those of the unsignalled requests before it.
};

struct CompletionQueue : ibv_cq {
  std::deque<Completion> entries;
  bool armed = false;
  unsigned unacknowledged = 0;
  int users = 0;
};

struct Request {
  uint64_t wr_id = 0;
  ibv_wr_opcode opcode{};
  bool signalled = false;
  Range local;  // With no region, the bytes are in `inlined`.
  std::array<std::byte, kMaxInline> inlined{};
  uint64_t remote_address = 0;
  uint32_t rkey = 0;
};

struct Id;
class Card;
class Listener;

struct QueuePair : ibv_qp {
  Id* id = nullptr;
  ibv_qp_cap granted{};
  bool signal_all = false;
  std::deque<Request> sends;
  std::deque<Request> receives;
  uint32_t send_slots_taken = 0;
  uint32_t unsignalled_done = 0;

  void complete_send();
  void complete_receive(uint32_t length);
  // Enters the error state: the oldest send fails with `cause`, and all else is flushed.
  void fail(ibv_wc_status cause);
};

struct Event : rdma_cm_event {
  Id* owner = nullptr;  // For a connection request, the listener.
  std::array<std::byte, kAcceptPrivateData> private_data{};
};

struct EventChannel : rdma_event_channel {
  Readiness readiness;
  std::deque<std::unique_ptr<Event>> events;
  int ids = 0;
};

struct Id : rdma_cm_id {
  enum class Stage { idle, bound, listening, address_resolved, route_resolved, requested, connecting, ended };
  Stage stage = Stage::idle;
  Fd socket;
  bool may_send = true;  // False on the accepting side until its peer has spoken.
  uint8_t initiator_depth = 0;
  int unacknowledged = 0;
  std::unique_ptr<Listener> listener;
  std::unique_ptr<Card> card;

  QueuePair* queue_pair() const { return static_cast<QueuePair*>(qp); }
};

// One lock guards every object. Payload is copied without it.
struct Device {
  std::mutex mutex;
  std::condition_variable changed;
  ibv_device description{};
  ibv_context context{};
  std::unordered_map<uint32_t, Region*> regions;  // By lkey and by rkey, which differ.
  uint32_t next_number = 0x1000;
  uint64_t pinned_bytes = 0;

  // Charges the limit on locked memory. Returns false, with errno ENOMEM, if there is no room.
  bool pin(uint64_t bytes);
  Range local_range(const ibv_pd* pd, const ibv_sge& entry, unsigned access);
  Range remote_range(const ibv_pd* pd, uint32_t rkey, uint64_t address, uint32_t length, unsigned access);
};

Device& device();

void add_completion(ibv_cq* queue, const Completion& completion);
int poll_cq(ibv_cq* queue, int most, ibv_wc* completions);
int req_notify_cq(ibv_cq* queue, int solicited_only);
int post_send(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad);
int post_recv(ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** bad);

// Queues an event. The caller may add to it while it holds the lock.
Event& raise_event(Id& id, rdma_cm_event_type type, int status = 0,
                   std::span<const std::byte> private_data = {});
// Waits briefly for another thread to acknowledge what `id` has delivered, then takes back what it has not.
std::vector<std::unique_ptr<Event>> withdraw_events(Id& id, std::unique_lock<std::mutex>& lock);

Id* make_id(rdma_event_channel* channel, void* context);

}  // namespace fw::sim
