// One thread owns a lane, its slots and its disk queue, and sleeps when all three are idle.
#pragma once

#include "base/work_pool.h"
#include "storage/disk_queue.h"
#include "transfer/conversation.h"
#include "transfer/lanes/pace.h"
#include "transfer/lanes/stalls.h"
#include "transport/cipher.h"
#include "transport/link.h"

namespace fw {

// What paces and watches the lanes of one end.
struct Gauges {
  explicit Gauges(uint64_t bytes_a_second = 0,
                  std::shared_ptr<StallSheet> sheet = std::make_shared<StallSheet>(),
                  RateCap* common = nullptr)
      : pace(bytes_a_second, common), stalls(std::move(sheet)) {}

  Pace pace;
  const std::shared_ptr<StallSheet> stalls;
  std::atomic<int> slots_at_disk = 0;                // Sampled twice a second.
  std::function<void(double seconds)> on_disk_done;  // A parcel has been read or written.
  std::function<void(uint64_t bytes)> on_sent;
};

// The lanes of one session, as the client and the service set them up.
struct LaneSet {
  Links links;
  uint32_t slots = 0;
  bool encrypt = true;
  bool client_sends = true;
  std::shared_ptr<Gauges> gauges = std::make_shared<Gauges>();
};

// Calls that block stay off the lanes. Whole-file reads have their own pool, so that they cannot starve the
// rest.
struct Helpers {
  WorkPool quick{16};
  WorkPool reading{8};
  std::stop_source stop;
};

class LaneThread;

// What an end does with a lane. It is made, run and destroyed on the lane's thread.
class LaneWork {
 public:
  virtual ~LaneWork() = default;

  // Returns whether there may be more to do at once.
  virtual bool step() = 0;
  virtual pollfd watch_disk() const = 0;

  // Why step() had nothing to do.
  virtual Stall waits_for() const { return Stall::peer; }
  virtual uint32_t slots_at_disk() const { return 0; }
};

class LaneThread {
 public:
  using MakeWork = std::function<std::unique_ptr<LaneWork>(LaneThread&)>;

  LaneThread(LaneSet& set, uint32_t number, Conversation& conversation, WorkPool& pool, MakeWork make_work);
  ~LaneThread() { stop(); }

  // Waits for the lane's disk queue. The link and the slots stay until this object ends.
  void stop();
  void wake() const { wakeup_.raise(); }

  // For the lane's own thread.
  uint32_t number() const { return number_; }
  Link& link() { return *link_; }
  const Slots& slots() const { return *slots_; }
  LaneKeys& keys() { return keys_; }
  bool encrypts() const { return encrypt_; }
  Pace::Turn& turn() { return turn_; }

  // How many parcels this lane may have at the disk.
  uint32_t disk_depth() const {
    return std::max(kFewestSlots, gauges_->pace.disk_depth.load(std::memory_order_relaxed) / lane_count_);
  }
  void disk_done(Deadline started) const;
  void sent(uint64_t bytes) const {
    if (gauges_->on_sent) gauges_->on_sent(bytes);
  }

  // Runs `blocking` on the pool, and later `then` here, unless the lane has stopped. `blocking` may outlive
  // the LaneWork, so it must own what it uses, but for the slots: Crew stops the pool before they go.
  void hand_off(std::function<void()> blocking, std::function<void()> then);

 private:
  void run(const std::stop_token& stop, const MakeWork& make_work);
  void publish(const StallTimes& times, uint32_t slots_at_disk);

  std::optional<Slots> slots_;  // Before the link, which must end first.
  std::unique_ptr<Link> link_;
  const uint32_t number_;
  const uint32_t slot_count_;
  const bool encrypt_;
  LaneKeys keys_;
  WorkPool& pool_;
  Conversation& conversation_;
  const uint32_t lane_count_;
  const std::shared_ptr<Gauges> gauges_;
  Pace::Turn turn_{gauges_->pace};
  int slots_published_ = 0;
  Wakeup wakeup_;
  std::mutex mutex_;
  std::vector<std::function<void()>> handed_back_;
  std::jthread thread_;
};

// All the threads of one end. Declare it after whatever they use.
class Crew {
 public:
  explicit Crew(Helpers& helpers) : helpers_(helpers) {}
  ~Crew() { stop(); }

  void start(LaneSet& set, Conversation& conversation, const LaneThread::MakeWork& make_work);
  void wake() const;
  void stop();

 private:
  Helpers& helpers_;
  std::deque<LaneThread> lanes_;
};

}  // namespace fw
