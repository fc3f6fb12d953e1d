#include "transfer/lane_thread.h"

#include <pthread.h>

namespace fw {

LaneThread::LaneThread(LaneSet& set, uint32_t number, Conversation& conversation, WorkPool& pool,
                       MakeWork make_work)
    : link_(std::move(set.links[number])),
      slot_count_(set.slots),
      encrypt_(set.encrypt),
      keys_(conversation.exported_secret(), number, set.client_sends),
      pool_(pool) {
  thread_ = std::jthread([this, &conversation, make = std::move(make_work)](const std::stop_token& stop) {
    try {
      run(stop, make);
    } catch (const std::exception& exception) {
      conversation.interrupt(as_error(exception));
    }
  });
}

void LaneThread::stop() {
  thread_.request_stop();
  wake();
  if (thread_.joinable()) thread_.join();
}

void LaneThread::hand_off(std::function<void()> blocking, std::function<void()> then) {
  pool_.post([this, first = std::move(blocking), next = std::move(then)]() mutable {
    first();
    first = nullptr;
    {
      const std::lock_guard lock(mutex_);
      handed_back_.push_back(std::move(next));
    }
    wake();
  });
}

void LaneThread::run(const std::stop_token& stop, const MakeWork& make_work) {
  pthread_setname_np(pthread_self(), "lane");
  // Before the slots exist, so that they are made beside the card too.
  settle_on_node(link_->numa_node());
  slots_.emplace(slot_count_, kSlotBytes);
  const std::unique_ptr<LaneWork> work = make_work(*this);
  for (std::vector<pollfd> watched; !stop.stop_requested();) {
    std::unique_lock lock(mutex_);
    const std::vector<std::function<void()>> continuations = std::exchange(handed_back_, {});
    lock.unlock();
    for (const auto& then : continuations) then();
    if (work->step()) continue;
    watched = {wakeup_.watch(), work->watch_disk()};
    link_->watch(watched);
    wait_for(watched);
    if (watched[0].revents != 0) wakeup_.clear();
  }
}

void Crew::start(LaneSet& set, Conversation& conversation, const LaneThread::MakeWork& make_work) {
  for (uint32_t number = 0; number < set.links.size(); ++number) {
    lanes_.emplace_back(set, number, conversation, helpers_.quick, make_work);
  }
}

void Crew::wake() const {
  for (const LaneThread& lane : lanes_) lane.wake();
}

void Crew::stop() {
  helpers_.stop.request_stop();
  for (LaneThread& lane : lanes_) lane.stop();
  helpers_.reading.stop();
  helpers_.quick.stop();
}

}  // namespace fw
