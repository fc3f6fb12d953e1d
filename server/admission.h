// Shares the service's memory and descriptors among jobs. Those that do not fit wait their turn.
#pragma once

#include <list>

#include "transfer/conversation.h"
#include "transport/ring.h"

namespace fw {

class Admission {
 public:
  struct Claim {
    std::string job;  // A new session of a job ends the one before it.
    RingShape ring;
    bool pinned = false;
  };

  // Held for as long as the session runs.
  class Place {
   public:
    // Waits. Throws if the client leaves meanwhile.
    Place(Admission& admission, Claim claim, Conversation& conversation);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place() { leave(); }

   private:
    friend Admission;
    bool has_turn() const;
    void wait();
    void leave();

    Admission& admission_;
    const Claim claim_;
    Conversation& conversation_;
    bool running_ = false;
  };

  Admission();

  size_t descriptors_for_a_job() const { return descriptors_for_a_job_; }

  // The most that all jobs together may pin.
  uint64_t pinning_budget() const { return pinning_budget_; }

 private:
  const size_t descriptors_for_a_job_;
  const uint64_t pinning_budget_;
  std::mutex mutex_;
  std::condition_variable left_;
  std::list<Place*> places_;  // In order of arrival.
};

}  // namespace fw
