#include "transfer/lanes/lane_thread.h"

#include <pthread.h>

namespace fw {
namespace {

// For each reason to wait, how many of a job's lanes have it.
using Reasons = std::array<std::atomic<int>, std::tuple_size_v<decltype(StallTimes::seconds)>>;

// A lane with nothing in hand waits for whatever holds up the lanes that have the work.
class Teammate final : public LaneWork {
 public:
  Teammate(LaneThread& thread, std::unique_ptr<LaneWork> work, std::shared_ptr<Reasons> reasons)
      : thread_(thread), work_(std::move(work)), reasons_(std::move(reasons)) {
    ++lanes_with(own_);
  }

  bool step() override {
    if (work_->step()) return true;
    const Stall now = thread_.turn().due() != kNever ? Stall::cap : work_->waits_for();
    if (now != own_) {
      --lanes_with(std::exchange(own_, now));
      ++lanes_with(now);
    }
    before_sleep_ = shared_reason();
    return false;
  }

  // The others may have had no work when this lane fell asleep, or have finished by now.
  Stall waits_for() const override {
    const Stall now = shared_reason();
    return now == own_ ? before_sleep_ : now;
  }

  pollfd watch_disk() const override { return work_->watch_disk(); }
  uint32_t slots_at_disk() const override { return work_->slots_at_disk(); }

 private:
  std::atomic<int>& lanes_with(Stall stall) const { return reasons_->at(static_cast<size_t>(stall)); }

  Stall shared_reason() const {
    if (own_ == Stall::disk) return own_;
    for (const Stall stall : {Stall::cap, Stall::disk, Stall::peer}) {
      if (lanes_with(stall) > 0) return stall;
    }
    return own_;
  }

  LaneThread& thread_;
  const std::unique_ptr<LaneWork> work_;
  const std::shared_ptr<Reasons> reasons_;
  Stall own_ = Stall::idle;
  Stall before_sleep_ = Stall::idle;
};

}  // namespace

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
    stopwatch.spent_on(work->waits_for());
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
  const auto make_teammate = [make_work, reasons = std::make_shared<Reasons>()](LaneThread& thread) {
    return std::make_unique<Teammate>(thread, make_work(thread), reasons);
  };
  for (uint32_t number = 0; number < set.links.size(); ++number) {
    lanes_.emplace_back(set, number, conversation, helpers_.quick, make_teammate);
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
