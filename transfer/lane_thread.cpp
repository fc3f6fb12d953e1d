#include "transfer/lane_thread.h"

#include <pthread.h>

namespace fw {

LaneThread::LaneThread(LaneSet& set, uint32_t number, Conversation& conversation, WorkPool& pool,
                       MakeWork make_work)
    : link_(std::move(set.links[number])),
      number_(number),
      slot_count_(set.slots),
      encrypt_(set.encrypt),
      keys_(conversation.exported_secret(), number, set.client_sends),
      pool_(pool),
      conversation_(conversation),
      lane_count_(set.links.size()),
      gauges_(set.gauges) {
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
  Stopwatch stopwatch(lane_count_);
  for (std::vector<pollfd> watched; !stop.stop_requested();) {
    if (stopwatch.is_due()) publish(stopwatch.read(), work->slots_at_disk());
    std::unique_lock lock(mutex_);
    const std::vector<std::function<void()>> continuations = std::exchange(handed_back_, {});
    lock.unlock();
    for (const auto& then : continuations) then();
    const bool more = work->step();
    stopwatch.spent_on(Stall::cpu);
    if (more) continue;
    watched = {wakeup_.watch(), work->watch_disk()};
    link_->watch(watched);
    wait_for(watched, std::min(turn_.due(), stopwatch.next_reading()));
    stopwatch.spent_on(turn_.due() != kNever ? Stall::cap : work->waits_for());
    if (watched[0].revents != 0) wakeup_.clear();
  }
  publish(stopwatch.read(), 0);
}

void LaneThread::publish(const StallTimes& times, uint32_t slots_at_disk) {
  const int before = std::exchange(slots_published_, static_cast<int>(slots_at_disk));
  gauges_->slots_at_disk += slots_published_ - before;
  gauges_->stalls->add_ours(times);
  pb::Message message;
  for (const double seconds : times.seconds)
    message.mutable_stalls()->add_microseconds(std::min<double>(seconds * std::micro::den, UINT32_MAX));
  conversation_.send(message);
}

void LaneThread::disk_done(Deadline started) const {
  if (gauges_->on_disk_done)
    gauges_->on_disk_done(std::chrono::duration<double>(Clock::now() - started).count());
}

void Crew::start(LaneSet& set, Conversation& conversation, const LaneThread::MakeWork& make_work) {
  conversation.on_stalls = [gauges = set.gauges](const pb::Stalls& theirs) {
    StallTimes times;
    for (int index = 0; index < std::min<int>(theirs.microseconds_size(), times.seconds.size()); ++index)
      times.seconds.at(index) = static_cast<double>(theirs.microseconds(index)) / std::micro::den;
    gauges->stalls->add_theirs(times);
  };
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
