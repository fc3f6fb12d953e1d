// Completion queues and their one-shot notification.
#include "device.h"

namespace fw::sim {

namespace {

// Each entry of a real queue takes this much locked memory.
constexpr uint64_t kEntryBytes = 64;

}  // namespace

void add_completion(ibv_cq* cq, const Completion& completion) {
  auto* queue = static_cast<CompletionQueue*>(cq);
  require(std::ssize(queue->entries) < queue->cqe, "a completion queue never overruns");
  queue->entries.push_back(completion);
  if (!std::exchange(queue->armed, false)) return;
  auto* channel = static_cast<CompletionChannel*>(queue->channel);
  channel->events.push_back(queue);
  channel->readiness.set(true);
}

int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
  const std::lock_guard lock(device().mutex);
  auto& entries = static_cast<CompletionQueue*>(cq)->entries;
  int count = 0;
  for (; count < most && !entries.empty(); entries.pop_front()) {
    completions[count++] = entries.front().wc;
    entries.front().owner->send_slots_taken -= entries.front().send_slots;
  }
  return count;
}

// Entries that are already waiting raise no event.
int req_notify_cq(ibv_cq* cq, int solicited_only) {
  const std::lock_guard lock(device().mutex);
  require(cq->channel && !solicited_only, "notification is for every completion, through a channel");
  static_cast<CompletionQueue*>(cq)->armed = true;
  return 0;
}

}  // namespace fw::sim

using namespace fw::sim;

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  auto* channel = new CompletionChannel{};
  channel->context = context;
  channel->fd = channel->readiness.fd();
  return channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const std::lock_guard lock(device().mutex);
  require(channel->refcnt == 0, "a completion channel outlives its queues");
  delete static_cast<CompletionChannel*>(channel);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* user, ibv_comp_channel* channel, int vector) {
  const std::lock_guard lock(device().mutex);
  require(entries > 0 && vector == 0, "a completion queue has entries, and a vector that the device has");
  if (!device().pin(entries * kEntryBytes)) return nullptr;
  auto* queue = new CompletionQueue{};
  queue->context = context;
  queue->channel = channel;
  queue->cq_context = user;
  queue->cqe = entries;
  if (channel) ++channel->refcnt;
  return queue;
}

int ibv_destroy_cq(ibv_cq* cq) {
  const std::lock_guard lock(device().mutex);
  auto* queue = static_cast<CompletionQueue*>(cq);
  require(queue->users == 0, "a completion queue outlives its queue pairs");
  require(queue->unacknowledged == 0, "completion events are acknowledged before their queue is destroyed");
  if (auto* channel = static_cast<CompletionChannel*>(queue->channel)) {
    std::erase(channel->events, queue);
    channel->readiness.set(!channel->events.empty());
    --channel->refcnt;
  }
  device().pinned_bytes -= queue->cqe * kEntryBytes;
  delete queue;
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* from, ibv_cq** cq, void** user) {
  std::unique_lock lock(device().mutex);
  auto* channel = static_cast<CompletionChannel*>(from);
  if (!channel->readiness.await(lock)) return -1;
  CompletionQueue* queue = channel->events.front();
  channel->events.pop_front();
  channel->readiness.set(!channel->events.empty());
  ++queue->unacknowledged;
  *cq = queue;
  *user = queue->cq_context;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned count) {
  const std::lock_guard lock(device().mutex);
  auto* queue = static_cast<CompletionQueue*>(cq);
  require(count <= queue->unacknowledged, "only completion events that were fetched are acknowledged");
  queue->unacknowledged -= count;
}
