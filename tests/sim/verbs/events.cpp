// The connection manager's event channels.
#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>

#include "card.h"

namespace fw::sim {

Readiness::Readiness() : fd_(eventfd(0, EFD_CLOEXEC)) {}

void Readiness::set(bool ready) {
  if (std::exchange(ready_, ready) == ready) return;
  eventfd_t count = 1;
  ready ? eventfd_write(fd(), count) : eventfd_read(fd(), &count);
}

bool Readiness::await(std::unique_lock<std::mutex>& lock) const {
  while (!ready_) {
    if (fcntl(fd(), F_GETFL) & O_NONBLOCK) {
      errno = EAGAIN;
      return false;
    }
    lock.unlock();
    wait_for({fd(), POLLIN, 0});
    lock.lock();
  }
  return true;
}

Event& raise_event(Id& id, rdma_cm_event_type type, int status, std::span<const std::byte> private_data) {
  auto* channel = static_cast<EventChannel*>(id.channel);
  Event& event = *channel->events.emplace_back(std::make_unique<Event>());
  event.id = event.owner = &id;
  event.event = type;
  event.status = status;
  std::copy(private_data.begin(), private_data.end(), event.private_data.begin());
  event.param.conn.private_data = private_data.empty() ? nullptr : event.private_data.data();
  event.param.conn.private_data_len = private_data.size();
  channel->readiness.set(true);
  return event;
}

std::vector<std::unique_ptr<Event>> withdraw_events(Id& id, std::unique_lock<std::mutex>& lock) {
  require(device().changed.wait_for(lock, std::chrono::seconds(1), [&] { return id.unacknowledged == 0; }),
          "an id's events are acknowledged before it is destroyed or migrated");
  auto* channel = static_cast<EventChannel*>(id.channel);
  std::vector<std::unique_ptr<Event>> withdrawn;
  for (auto& event : channel->events) {
    if (event->owner == &id) withdrawn.push_back(std::move(event));
  }
  std::erase(channel->events, nullptr);
  channel->readiness.set(!channel->events.empty());
  return withdrawn;
}

}  // namespace fw::sim

using namespace fw::sim;

rdma_event_channel* rdma_create_event_channel() {
  auto* channel = new EventChannel{};
  channel->fd = channel->readiness.fd();
  return channel;
}

void rdma_destroy_event_channel(rdma_event_channel* handle) {
  const std::lock_guard lock(device().mutex);
  auto* channel = static_cast<EventChannel*>(handle);
  require(channel->ids == 0, "an event channel outlives its ids");
  delete channel;
}

int rdma_get_cm_event(rdma_event_channel* handle, rdma_cm_event** result) {
  std::unique_lock lock(device().mutex);
  auto* channel = static_cast<EventChannel*>(handle);
  if (!channel->readiness.await(lock)) return -1;
  Event* event = channel->events.front().release();
  channel->events.pop_front();
  channel->readiness.set(!channel->events.empty());
  ++event->owner->unacknowledged;
  *result = event;
  return 0;
}

int rdma_ack_cm_event(rdma_cm_event* handle) {
  const std::lock_guard lock(device().mutex);
  auto* event = static_cast<Event*>(handle);
  --event->owner->unacknowledged;
  explicit_bzero(event->private_data.data(), event->private_data.size());  // It dies with the event.
  delete event;
  device().changed.notify_all();
  return 0;
}

int rdma_migrate_id(rdma_cm_id* handle, rdma_event_channel* to) {
  std::unique_lock lock(device().mutex);
  auto* channel = static_cast<EventChannel*>(to);
  for (auto& event : withdraw_events(*static_cast<Id*>(handle), lock)) {
    channel->events.push_back(std::move(event));
  }
  channel->readiness.set(!channel->events.empty());
  --static_cast<EventChannel*>(handle->channel)->ids;
  ++channel->ids;
  handle->channel = channel;
  return 0;
}
