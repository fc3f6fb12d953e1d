// The sending end of a job. A job outlives its sessions: each one offers all that has not failed,
// since the destination may not be as the last one left it.
#pragma once

#include "transfer/lane_thread.h"
#include "transfer/send/outgoing.h"

namespace fw {

enum class Outcome : uint8_t { sent, skipped, failed, would_send };

class SendObserver {
 public:
  virtual ~SendObserver() = default;

  // Once for each entry, on the thread that called run(). `error` is set if it failed.
  virtual void on_settled(uint32_t id, Outcome outcome, const Error* error) = 0;

  // At once, so that a later session can own up to its errors.
  virtual void on_sealed(const mhl::Sealed& /*sealed*/) {}
};

class SendJob {
 public:
  // Jobs that are batches of one command share their progress.
  SendJob(Examiner& examiner, SendObserver& observer, bool check_space,
          std::shared_ptr<SendProgress> progress = std::make_shared<SendProgress>());

  // Returns when every entry is settled and both ends agree. After peer_lost it can run again.
  void run(Conversation& conversation, LaneSet& lanes);

  // For a job that shares its process with others.
  void limit_descriptors(size_t most) { descriptors_ = most; }

  // The same for one job after another in one session, until `next` gives none.
  static void run_batches(Conversation& conversation, LaneSet& lanes, SendProgress& progress,
                          const std::function<std::shared_ptr<SendJob>()>& next);

  // Settles an entry. Before the job runs, this keeps it from being offered.
  void record(uint32_t id, Outcome outcome, const Error* error);

  // Before it runs: an earlier batch sent the entry, so finding it there is no skip.
  void count_as_sent(uint32_t id) { standings_[id] = Standing::asked_for; }

  const SendProgress& progress() const { return *progress_; }

  // Whether the receiver was asked for a generation, and answered. It is not asked if anything is lacking.
  bool sealed() const { return sealed_; }

 private:
  class Session;
  enum class Standing : uint8_t { waiting, asked_for, arrived, dropped };

  const SourceTree& tree_;
  Examiner& examiner_;
  SendObserver& observer_;
  bool check_space_;
  size_t descriptors_ = raise_descriptor_limit();
  std::vector<Standing> standings_;
  const std::shared_ptr<SendProgress> progress_;
  bool any_failed_ = false;
  bool sealed_ = false;
};

}  // namespace fw
