// Queue pairs: what may be posted, and how it completes.
#include <cstring>

#include "card.h"

namespace fw::sim {
namespace {

// Soft-iWARP sends unsignalled payloads of this size and more straight from the user's pages.
constexpr uint32_t kZeroCopyBytes = 4096;

uint64_t queue_bytes(const ibv_qp_cap& capacity) {
  return capacity.max_send_wr * 256 + capacity.max_recv_wr * 16;
}

Request take_oldest(std::deque<Request>& queue) {
  const Request request = queue.front();
  queue.pop_front();
  if (request.local.region) --request.local.region->requests;
  return request;
}

void enqueue(std::deque<Request>& queue, const Request& request) {
  if (request.local.region) ++request.local.region->requests;
  queue.push_back(request);
}

// Fields that the completion does not define are given values that mislead.
Completion scrambled(QueuePair& pair, uint64_t wr_id, ibv_wc_status status, ibv_wc_opcode opcode) {
  Completion completion{.owner = &pair};
  std::memset(&completion.wc, 0xa5, sizeof completion.wc);
  completion.wc.wr_id = wr_id;
  completion.wc.status = status;
  completion.wc.opcode = opcode;
  completion.wc.qp_num = pair.qp_num;
  completion.wc.vendor_err = 0;
  if (status == IBV_WC_SUCCESS) completion.wc.wc_flags = 0;
  return completion;
}

void finish_send(QueuePair& pair, ibv_wc_status status) {
  const Request request = take_oldest(pair.sends);
  ++pair.unsignalled_done;
  if (!request.signalled && status == IBV_WC_SUCCESS) return;
  const ibv_wc_opcode opcode = status != IBV_WC_SUCCESS             ? IBV_WC_RECV
                               : request.opcode == IBV_WR_SEND      ? IBV_WC_SEND
                               : request.opcode == IBV_WR_RDMA_READ ? IBV_WC_RDMA_READ
                                                                    : IBV_WC_RDMA_WRITE;
  Completion completion = scrambled(pair, request.wr_id, status, opcode);
  completion.send_slots = std::exchange(pair.unsignalled_done, 0);
  add_completion(pair.send_cq, completion);
}

Request checked_send(const QueuePair& pair, const ibv_send_wr& wr) {
  const bool reads = wr.opcode == IBV_WR_RDMA_READ;
  require(reads || wr.opcode == IBV_WR_SEND || wr.opcode == IBV_WR_RDMA_WRITE,
          "only plain SEND, WRITE and READ are portable: no immediate data or atomics");
  require(wr.num_sge <= static_cast<int>(pair.granted.max_send_sge), "a request has at most one SGE");
  require(!reads || pair.id->initiator_depth > 0, "a READ needs an initiator depth");
  Request request{.wr_id = wr.wr_id,
                  .opcode = wr.opcode,
                  .signalled = pair.signal_all || (wr.send_flags & IBV_SEND_SIGNALED),
                  .remote_address = wr.wr.rdma.remote_addr,
                  .rkey = wr.wr.rdma.rkey};
  if (wr.num_sge == 0) return request;
  const ibv_sge& entry = *wr.sg_list;
  require(entry.length > 0 && entry.length <= kMaxMessage, "an SGE holds from 1 byte to 8 MiB");
  require(request.signalled || entry.length < kZeroCopyBytes, "a request that carries payload is signalled");
  if (wr.send_flags & IBV_SEND_INLINE) {
    require(!reads && entry.length <= pair.granted.max_inline_data, "inline data fits the size granted");
    std::memcpy(request.inlined.data(), reinterpret_cast<const void*>(entry.addr), entry.length);
    request.local.length = entry.length;
  } else {
    request.local = device().local_range(pair.pd, entry, reads ? IBV_ACCESS_REMOTE_WRITE : 0);
  }
  return request;
}

}  // namespace

void QueuePair::complete_send() {
  finish_send(*this, IBV_WC_SUCCESS);
}

void QueuePair::complete_receive(uint32_t length) {
  Completion completion = scrambled(*this, take_oldest(receives).wr_id, IBV_WC_SUCCESS, IBV_WC_RECV);
  completion.wc.byte_len = length;
  add_completion(recv_cq, completion);
}

void QueuePair::fail(ibv_wc_status cause) {
  state = IBV_QPS_ERR;
  if (id->card) id->card->hang_up();
  while (!sends.empty()) finish_send(*this, std::exchange(cause, IBV_WC_WR_FLUSH_ERR));
  while (!receives.empty()) {
    add_completion(recv_cq, scrambled(*this, take_oldest(receives).wr_id, IBV_WC_WR_FLUSH_ERR, IBV_WC_SEND));
  }
}

// As on Soft-iWARP, what is posted after a failure is accepted and never completes.
int post_send(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr**) {
  const std::lock_guard lock(device().mutex);
  auto& pair = *static_cast<QueuePair*>(qp);
  if (pair.state == IBV_QPS_ERR) return 0;
  require(pair.state == IBV_QPS_RTS, "nothing is sent before the connection is made");
  require(pair.id->may_send, "the connecting side speaks first");
  for (const ibv_send_wr* wr = list; wr; wr = wr->next) {
    require(++pair.send_slots_taken <= pair.granted.max_send_wr,
            "a send slot is free only once a completion for it has been polled");
    enqueue(pair.sends, checked_send(pair, *wr));
  }
  pair.id->card->ring();
  return 0;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr**) {
  const std::lock_guard lock(device().mutex);
  auto& pair = *static_cast<QueuePair*>(qp);
  if (pair.state == IBV_QPS_ERR) return 0;
  for (const ibv_recv_wr* wr = list; wr; wr = wr->next) {
    require(pair.receives.size() < pair.granted.max_recv_wr, "the receive queue never overflows");
    require(wr->num_sge == 1, "a receive has one SGE");
    enqueue(pair.receives, {.wr_id = wr->wr_id,
                            .local = device().local_range(pair.pd, *wr->sg_list, IBV_ACCESS_LOCAL_WRITE)});
  }
  return 0;
}

}  // namespace fw::sim

using namespace fw::sim;

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* wanted) {
  const std::lock_guard lock(device().mutex);
  require(pd && id->verbs && pd->context == id->verbs,
          "a queue pair has a domain made from its id's context");
  require(wanted->qp_type == IBV_QPT_RC && wanted->send_cq && wanted->recv_cq && !id->qp,
          "an id has one RC queue pair, with completion queues of the user's");
  const ibv_qp_cap& capacity = wanted->cap;
  if (capacity.max_inline_data > kMaxInline || capacity.max_send_sge > 1 || capacity.max_recv_sge > 1 ||
      capacity.max_send_wr > kMaxQueueDepth || capacity.max_recv_wr > kMaxQueueDepth) {
    return fail_with(EINVAL);
  }
  if (!device().pin(queue_bytes(capacity))) return -1;
  auto* pair = new QueuePair{};
  pair->context = id->verbs;
  pair->qp_context = wanted->qp_context;
  pair->pd = id->pd = pd;
  pair->send_cq = wanted->send_cq;
  pair->recv_cq = wanted->recv_cq;
  pair->qp_num = device().next_number++;
  pair->state = IBV_QPS_INIT;
  pair->qp_type = IBV_QPT_RC;
  pair->id = static_cast<Id*>(id);
  pair->granted = capacity;
  pair->signal_all = wanted->sq_sig_all;
  ++static_cast<Domain*>(pd)->users;
  for (ibv_cq* queue : {pair->send_cq, pair->recv_cq}) ++static_cast<CompletionQueue*>(queue)->users;
  id->qp = pair;
  return 0;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attributes, int, ibv_qp_init_attr*) {
  const std::lock_guard lock(device().mutex);
  const uint8_t depth = static_cast<QueuePair*>(qp)->id->initiator_depth;
  *attributes = {.path_mtu = IBV_MTU_4096, .max_rd_atomic = depth, .max_dest_rd_atomic = depth};
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  auto* pair = static_cast<QueuePair*>(qp);
  if (pair->id->card) pair->id->card->stop();
  const std::lock_guard lock(device().mutex);
  while (!pair->sends.empty()) take_oldest(pair->sends);
  while (!pair->receives.empty()) take_oldest(pair->receives);
  for (ibv_cq* cq : {pair->send_cq, pair->recv_cq}) {
    auto* queue = static_cast<CompletionQueue*>(cq);
    std::erase_if(queue->entries, [&](const Completion& entry) { return entry.owner == pair; });
    --queue->users;
  }
  --static_cast<Domain*>(pair->pd)->users;
  device().pinned_bytes -= queue_bytes(pair->granted);
  pair->id->qp = nullptr;
  delete pair;
  return 0;
}

void rdma_destroy_qp(rdma_cm_id* id) {
  require(id->qp, "only a queue pair that exists is destroyed");
  ibv_destroy_qp(id->qp);
}
