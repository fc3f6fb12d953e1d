#include "transport/rdma/rdma_link.h"

#include <sys/resource.h>

#include <atomic>
#include <fstream>

#include "base/error.h"
#include "transport/rdma/rdma.h"

namespace fw {
namespace {

using wire::Notice;

// A failed completion has no opcode, so the id says what the request was.
struct RequestId {
  enum Role : uint32_t { receive, send, write } role;
  uint32_t index;

  static RequestId of(const ibv_wc& completion) {
    return {static_cast<Role>(completion.wr_id >> 32), static_cast<uint32_t>(completion.wr_id)};
  }
  uint64_t packed() const { return uint64_t{role} << 32 | index; }
};

// Most verbs return an errno, and Soft-iWARP's are negative.
void check_verb(int result, std::string_view what) {
  if (result != 0) throw system_error(Kind::peer_lost, what, result == -1 ? errno : std::abs(result));
}

template <typename Object>
Object* made(Object* object, std::string_view what) {
  if (object == nullptr) throw system_error(Kind::no_connection, what);
  return object;
}

ibv_sge element(Bytes memory, const ibv_mr& region) {
  return {reinterpret_cast<uintptr_t>(memory.data()), static_cast<uint32_t>(memory.size()), region.lkey};
}

}  // namespace

std::string memlock_advice(uint64_t needed_bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return fmt::format(
      "RDMA needs {} KiB of locked memory and the memlock limit is {}; raise it with 'ulimit -l', in "
      "/etc/security/limits.conf, or with LimitMEMLOCK=infinity under systemd",
      round_up(needed_bytes, 1024) / 1024,
      limit.rlim_cur == RLIM_INFINITY ? "off" : fmt::format("{} KiB", limit.rlim_cur / 1024));
}

RdmaLink::RdmaLink(CmEndpoint endpoint, bool connected_here)
    : Link(connected_here), endpoint_(std::move(endpoint)) {
  rdma_cm_id* id = endpoint_.id.get();
  check_device_limits();
  domain_.reset(made(ibv_alloc_pd(id->verbs), "ibv_alloc_pd"));
  notice_region_ =
      pin({reinterpret_cast<uint8_t*>(notices_.get()), sizeof(NoticeBuffers)}, IBV_ACCESS_LOCAL_WRITE);

  completion_channel_.reset(made(ibv_create_comp_channel(id->verbs), "ibv_create_comp_channel"));
  set_nonblocking(completion_channel_->fd);
  // Lanes take turns among the card's interrupt vectors.
  static std::atomic<unsigned> lanes_made = 0;
  const auto vector = static_cast<int>(lanes_made++ % std::max(1, id->verbs->num_comp_vectors));
  completions_.reset(
      made(ibv_create_cq(id->verbs, kSendDepth + kReceiveDepth, nullptr, completion_channel_.get(), vector),
           "ibv_create_cq"));
  check_verb(ibv_req_notify_cq(completions_.get(), 0), "ibv_req_notify_cq");

  ibv_qp_init_attr attributes{
      .send_cq = completions_.get(),
      .recv_cq = completions_.get(),
      .cap = {.max_send_wr = kSendDepth, .max_recv_wr = kReceiveDepth, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC};
  check(rdma_create_qp(id, domain_.get(), &attributes), Kind::no_connection, "rdma_create_qp");
  queue_pair_.reset(id);
  for (uint32_t index = 0; index < kReceiveDepth; ++index) post_receive(index);
}

// The command channel has already said what arrived, so nothing in the queues matters any more. Destroying
// the queue pair ends the card's access to our memory; waiting for flushes first could hang on iWARP.
RdmaLink::~RdmaLink() {
  rdma_disconnect(endpoint_.id.get());
}

void RdmaLink::check_device_limits() const {
  const rdma_cm_id& id = *endpoint_.id;
  ibv_device_attr device{};
  ibv_port_attr port{};
  check_verb(ibv_query_device(id.verbs, &device), "ibv_query_device");
  check_verb(ibv_query_port(id.verbs, id.port_num, &port), "ibv_query_port");
  if (device.max_qp_wr < int{kSendDepth} || device.max_cqe < int{kSendDepth + kReceiveDepth} ||
      port.max_msg_sz < kSlotBytes) {
    fail(Kind::no_connection, "the RDMA device {} cannot queue {} requests of {} bytes",
         ibv_get_device_name(id.verbs->device), kSendDepth, kSlotBytes);
  }
}

int RdmaLink::numa_node() const {
  int node = -1;
  const char* device = ibv_get_device_name(endpoint_.id->verbs->device);
  std::ifstream(fmt::format("/sys/class/infiniband/{}/device/numa_node", device)) >> node;
  return node;
}

RdmaLink::Region RdmaLink::pin(Bytes memory, unsigned access) const {
  ibv_mr* region = ibv_reg_mr(domain_.get(), memory.data(), memory.size(), access);
  if (region == nullptr && (errno == ENOMEM || errno == EPERM))
    fail(Kind::no_connection, "{}", memlock_advice(memory.size()));
  return Region(made(region, "ibv_reg_mr"));
}

// Relaxed ordering is safe, since arrival is learnt from the completion of the SEND, never from memory.
void RdmaLink::send_from(const Slots& buffers) {
  slot_region_ = pin(buffers.all(), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING);
  buffers_ = &buffers;
}

uint32_t RdmaLink::receive_into(const Slots& slots) {
  slot_region_ =
      pin(slots.all(), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING);
  return slot_region_->rkey;
}

void RdmaLink::write(uint32_t buffer, const Notice& full, const Notice& ring) {
  backlog_.push_back({full, buffer, ring.address + uint64_t{full.slot} * ring.length, ring.key});
}

void RdmaLink::post_receive(uint32_t index) {
  ibv_sge memory = element(notices_->incoming.at(index), *notice_region_);
  ibv_recv_wr request{
      .wr_id = RequestId{RequestId::receive, index}.packed(), .sg_list = &memory, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  check_verb(ibv_post_recv(endpoint_.id->qp, &request, &refused), "ibv_post_recv");
}

// Every request is signalled: Soft-iWARP may still be reading an unsignalled one's buffer after a later
// completion.
void RdmaLink::post_backlog() {
  for (; can_post(); backlog_.pop_front()) {
    const Outgoing& next = backlog_.front();
    next_outgoing_ = (next_outgoing_ + 1) % kSendDepth;
    ibv_sge notice =
        element(notices_->outgoing.at(next_outgoing_) = wire::encode(next.notice), *notice_region_);
    ibv_send_wr send{.wr_id = RequestId{RequestId::send, 0}.packed(),
                     .sg_list = &notice,
                     .num_sge = 1,
                     .opcode = IBV_WR_SEND,
                     .send_flags = IBV_SEND_SIGNALED};
    ibv_sge parcel{};
    ibv_send_wr write{.next = &send,
                      .sg_list = &parcel,
                      .num_sge = 1,
                      .opcode = IBV_WR_RDMA_WRITE,
                      .send_flags = IBV_SEND_SIGNALED};
    if (next.buffer) {
      parcel = element((*buffers_)[*next.buffer].first(next.notice.length), *slot_region_);
      write.wr_id = RequestId{RequestId::write, *next.buffer}.packed();
      write.wr.rdma = {next.remote_address, next.remote_key};
    }
    ibv_send_wr* refused = nullptr;
    check_verb(ibv_post_send(endpoint_.id->qp, next.buffer ? &write : &send, &refused), "ibv_post_send");
    sends_posted_ += next.buffer ? 2 : 1;
  }
}

void RdmaLink::complete(const ibv_wc& completion, LinkEvents& events) {
  if (completion.status != IBV_WC_SUCCESS)
    fail(Kind::peer_lost, "an RDMA lane broke: {}", ibv_wc_status_str(completion.status));
  const RequestId request = RequestId::of(completion);
  if (request.role != RequestId::receive) {
    --sends_posted_;
    if (request.role == RequestId::write) events.on_buffer_free(request.index);
    return;
  }
  if (completion.byte_len != Notice::kBytes)
    fail(Kind::peer_lost, "a lane refused a notice of {} bytes", completion.byte_len);
  const auto notice = wire::decode<Notice>(notices_->incoming.at(request.index).data());
  post_receive(request.index);  // Before anything that lets the peer send again.
  events.on_notice(notice);
}

void RdmaLink::progress(LinkEvents& events) {
  // Notification is for one later completion only: arm it again, and then drain.
  ibv_cq* notified = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(completion_channel_.get(), &notified, &context) == 0) {
    ibv_ack_cq_events(notified, 1);
    check_verb(ibv_req_notify_cq(notified, 0), "ibv_req_notify_cq");
  }
  std::array<ibv_wc, 32> batch{};
  for (int count = 0; (count = ibv_poll_cq(completions_.get(), batch.size(), batch.data())) != 0;) {
    if (count < 0) fail(Kind::peer_lost, "an RDMA lane broke: its completions cannot be read");
    for (const ibv_wc& completion : std::span(batch).first(count)) complete(completion, events);
  }
  while (const std::optional<CmEvent> event = endpoint_.channel.next()) {
    if (event->type != RDMA_CM_EVENT_ESTABLISHED)
      fail(Kind::peer_lost, "an RDMA lane broke: {}", event->text());
  }
  post_backlog();
}

void RdmaLink::watch(std::vector<pollfd>& watched) {
  post_backlog();
  watched.push_back({completion_channel_->fd, POLLIN, 0});
  watched.push_back(endpoint_.channel.watch());
}

}  // namespace fw
