#include "transport/rdma/rdma_link.h"

#include <sys/resource.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "transport/rdma/rdma.h"

namespace fw {
namespace {

using wire::Notice;

constexpr std::chrono::seconds kBeat{2};

// Cards pin a lane's queues, and count them against the same limit as its slots.
constexpr uint64_t kQueueBytes = 256 << 10;

// A failed completion has no opcode, so the id says what the request was.
struct RequestId {
  enum Role : uint32_t { receive, send, write, pulse } role;
  uint32_t index;

  static RequestId of(const ibv_wc& completion) {
    return {static_cast<Role>(completion.wr_id >> 32), static_cast<uint32_t>(completion.wr_id)};
  }
  uint64_t packed() const { return uint64_t{role} << 32 | index; }
};

[[noreturn]] void fail_to_make(std::string_view what) {
  const bool out_of_memory = errno == ENOMEM || errno == EPERM;
  const Error cause = system_error(Kind::no_connection, what);
  if (!out_of_memory) throw Error(cause);
  fail(cause.kind(), "{}; {}", cause.what(), memlock_advice(kQueueBytes));
}

template <typename Object>
Object* made(Object* object, std::string_view what) {
  if (object == nullptr) fail_to_make(what);
  return object;
}

std::string explain(const ibv_wc& failed) {
  std::string text = ibv_wc_status_str(failed.status);
  if (failed.vendor_err != 0) text += fmt::format(", vendor code {:#x}", failed.vendor_err);
  if (failed.status == IBV_WC_RETRY_EXC_ERR)
    text += " (the path is down, or a switch's MTU is smaller than the ports')";
  if (failed.status == IBV_WC_WR_FLUSH_ERR) text += " (the peer or the card ended the connection)";
  return text;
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
    : Link(connected_here),
      endpoint_(std::move(endpoint)),
      port_(query_port(endpoint_.id->verbs, endpoint_.id->port_num)) {
  try {
    check_port();
    make_queues();
  } catch (const Error& error) {
    if (!connected_here) turn_away(endpoint_.id.get(), error.what());
    throw;
  }
}

void RdmaLink::check_port() const {
  if (!port_.unfit.empty()) fail(Kind::no_connection, "the RDMA device {} {}", port_.device, port_.unfit);
  // On RoCE the connecting side's MTU becomes the path's, with no negotiation. A card would connect all the
  // same, and then drop every full packet.
  const rdma_route& route = endpoint_.id->route;
  if (connected_here() || port_.fabric != Fabric::roce || port_.mtu == 0 || route.num_paths == 0) return;
  if (const uint32_t path_mtu = bytes_in(static_cast<ibv_mtu>(route.path_rec->mtu)); path_mtu > port_.mtu) {
    fail(Kind::no_connection,
         "the client's RoCE MTU is {} and that of {} is {}; give both hosts' interfaces the same MTU",
         path_mtu, port_.name(), port_.mtu);
  }
}

void RdmaLink::make_queues() {
  rdma_cm_id* id = endpoint_.id.get();
  domain_.reset(made(ibv_alloc_pd(id->verbs), "ibv_alloc_pd"));
  notice_region_ =
      pin({reinterpret_cast<uint8_t*>(notices_.get()), sizeof(NoticeBuffers)}, IBV_ACCESS_LOCAL_WRITE);
  // On iWARP the answer to a READ arrives as a remote write.
  pulse_region_ = pin(notices_->pulse, connected_here() ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE
                                                        : IBV_ACCESS_REMOTE_READ);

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
  if (rdma_create_qp(id, domain_.get(), &attributes) != 0) fail_to_make("rdma_create_qp");
  queue_pair_.reset(id);
  for (uint32_t index = 0; index < kReceiveDepth; ++index) post_receive(index);
}

// The command channel has already said what arrived, so nothing in the queues matters any more. Destroying
// the queue pair ends the card's access to our memory; waiting for flushes first could hang on iWARP.
RdmaLink::~RdmaLink() {
  rdma_disconnect(endpoint_.id.get());
}

std::vector<uint8_t> RdmaLink::welcome() const {
  const auto fixed = wire::encode(wire::Welcome{
      .key = pulse_region_->rkey, .address = reinterpret_cast<uintptr_t>(notices_->pulse.data())});
  std::vector<uint8_t> bytes(fixed.begin(), fixed.end());
  for (const char letter : port_.name()) bytes.push_back(letter);
  return bytes;
}

void RdmaLink::take_welcome(const CmEvent& established) {
  const std::optional<wire::Welcome> welcome = established.carried<wire::Welcome>();
  if (!welcome) fail(Kind::no_connection, "another program has that port");
  peer_ = *welcome;
  peer_port_ = established.text_after<wire::Welcome>();
  pulse_timer_ = Fd(check(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), Kind::internal, "timerfd_create"));
}

LinkFacts RdmaLink::facts() const {
  // Chelsio's and Intel's iWARP drivers answer the query with zeros.
  ibv_qp_attr negotiated{.max_rd_atomic = kReadDepth, .max_dest_rd_atomic = kReadDepth};
  if (port_.fabric != Fabric::iwarp) {
    ibv_qp_init_attr initial{};
    check_verb(ibv_query_qp(endpoint_.id->qp, &negotiated,
                            IBV_QP_PATH_MTU | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC, &initial),
               "ibv_query_qp");
  }
  return {.port = port_.name(),
          .peer_port = peer_port_,
          .fabric = std::string(name_of(port_.fabric)),
          .firmware = port_.firmware,
          .gigabits = port_.gigabits,
          .mtu = port_.fabric == Fabric::iwarp ? port_.mtu : bytes_in(negotiated.path_mtu),
          .initiator_depth = negotiated.max_rd_atomic,
          .responder_resources = negotiated.max_dest_rd_atomic};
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
  check_posted(ibv_post_recv(endpoint_.id->qp, &request, &refused));
}

void RdmaLink::post_send(ibv_send_wr& first) const {
  ibv_send_wr* refused = nullptr;
  check_posted(ibv_post_send(endpoint_.id->qp, &first, &refused));
}

// Chelsio's cards refuse requests once the connection has ended. Others take them, and flush them.
void RdmaLink::check_posted(int result) const {
  if (result != 0)
    check_verb(result, fmt::format("an RDMA lane on {} broke: it takes no more requests", port_.name()));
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
    post_send(next.buffer ? write : send);
    sends_posted_ += next.buffer ? 2 : 1;
  }
}

// A lane that is waiting for credit or for parcels has nothing in flight that could time out, and iWARP
// leaves a dead path to TCP, which takes a quarter of an hour. So a quiet lane READs from its peer, whose
// card answers however long its disk keeps it.
void RdmaLink::take_pulse() {
  if (!pulse_timer_ || Clock::now() < pulse_due_) return;
  pulse_due_ = Clock::now() + kBeat;
  const itimerspec beat{.it_value = {.tv_sec = kBeat.count()}};
  check(timerfd_settime(pulse_timer_.get(), 0, &beat, nullptr), Kind::internal, "timerfd_settime");
  if (quiet_beats_++ == 0) return;
  if (quiet_beats_ > kSilenceLimit / kBeat)
    fail(Kind::peer_lost, "an RDMA lane on {} broke: silent for {} s", port_.name(), kSilenceLimit.count());
  if (pulse_posted_ || sends_posted_ == kSendDepth) return;
  ibv_sge into = element(notices_->pulse, *pulse_region_);
  ibv_send_wr read{.wr_id = RequestId{RequestId::pulse, 0}.packed(),
                   .sg_list = &into,
                   .num_sge = 1,
                   .opcode = IBV_WR_RDMA_READ,
                   .send_flags = IBV_SEND_SIGNALED};
  read.wr.rdma = {peer_.address, peer_.key};
  post_send(read);
  ++sends_posted_;
  pulse_posted_ = true;
}

void RdmaLink::complete(const ibv_wc& completion, LinkEvents& events) {
  if (completion.status != IBV_WC_SUCCESS)
    fail(Kind::peer_lost, "an RDMA lane on {} broke: {}", port_.name(), explain(completion));
  quiet_beats_ = 0;
  const RequestId request = RequestId::of(completion);
  if (request.role != RequestId::receive) {
    --sends_posted_;
    if (request.role == RequestId::pulse) pulse_posted_ = false;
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
      fail(Kind::peer_lost, "an RDMA lane on {} broke: {}", port_.name(), event->text());
  }
  post_backlog();
  take_pulse();
}

void RdmaLink::watch(std::vector<pollfd>& watched) {
  post_backlog();
  watched.push_back({completion_channel_->fd, POLLIN, 0});
  watched.push_back(endpoint_.channel.watch());
  watched.push_back({pulse_timer_.get(), POLLIN, 0});
}

}  // namespace fw
