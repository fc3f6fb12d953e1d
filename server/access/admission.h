// Shares the service's memory, descriptors and disk among jobs. Those that do not fit wait their turn.
#pragma once

#include <list>

#include "server/settings/config.h"
#include "transfer/lanes/lane_thread.h"
#include "transport/ring.h"

namespace fw {

class Admission {
 public:
  struct Claim {
    std::string key_name;
    std::string job;  // A new session of a job ends the one before it.
    RingShape ring;
    bool pinned = false;
    uint32_t copies = 1;  // Of the ring, if plaintext has one of its own.
  };

  struct Load {
    size_t running = 0;
    size_t queued = 0;
    uint64_t memory = 0;
    uint64_t slots = 0;
    uint64_t slots_at_disk = 0;
  };

  // Held for as long as the session is queued or runs.
  class Place {
   public:
    Place(Admission& admission, Claim claim, Conversation& conversation);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place();

    // Throws if the client leaves meanwhile, or the service is stopping.
    void await_turn();

    // What the job was given.
    RingShape ring() const { return ring_; }
    size_t descriptors() const { return descriptors_; }
    const std::shared_ptr<Gauges>& gauges() const { return gauges_; }

    // From any thread: bytes or files have moved.
    void note_progress() { last_progress_.store(Clock::now(), std::memory_order_relaxed); }

   private:
    friend Admission;
    bool is_stalled(Clock::duration patience) const;

    Admission& admission_;
    const Claim claim_;
    Conversation& conversation_;
    const std::shared_ptr<Gauges> gauges_;
    std::atomic<Deadline> last_progress_;
    size_t earlier_sessions_ = 0;
    bool running_ = false;
    std::optional<Deadline> turned_out_;
    RingShape ring_;
    size_t descriptors_ = 0;
    size_t spare_descriptors_ = 0;
  };

  // Jobs together may have `descriptors` open.
  Admission(const Limits& limits, size_t descriptors);

  void set_limits(const Limits& limits);

  // The most that all jobs together may pin.
  uint64_t pinning_budget() const { return pinning_budget_; }

  // Call several times a second. Shares the disk among the jobs that move, and turns out those that do not
  // if others wait.
  void review();

  // Admits no more jobs. review() then turns out any that stands still.
  void close();

  Load load();

 private:
  void admit();
  Place* next_in_line() const;
  std::optional<RingShape> ring_for(const Claim& claim) const;
  size_t most_jobs() const;
  size_t moving_jobs() const;
  void share_disk();
  void turn_out_stalled();

  const size_t descriptors_;
  const uint64_t pinning_budget_;
  RateCap rate_cap_;
  std::mutex mutex_;
  std::condition_variable admitted_;
  Limits limits_;
  bool closed_ = false;
  std::list<Place*> places_;  // In order of arrival.
  size_t running_ = 0;
  uint64_t memory_ = 0;
  uint64_t pinned_ = 0;
  size_t spare_descriptors_;
};

}  // namespace fw
