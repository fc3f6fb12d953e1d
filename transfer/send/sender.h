// The sending end of a job. A job outlives its sessions: each one offers all that has not failed,
// since the destination may not be as the last one left it.
#pragma once

#include "transfer/lanes/lane_thread.h"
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
  enum class Standing : uint8_t { waiting, asked_for, arrived, dropped };

  // Jobs that are batches of one command share their progress.
  SendJob(Examiner& examiner, SendObserver& observer, bool check_space,
          std::shared_ptr<SendProgress> progress = std::make_shared<SendProgress>());

  // Returns when every entry is settled and both ends agree. After peer_lost it can run again.
  void run(Conversation& conversation, LaneSet& lanes);

  // For a job that shares its process with others.
  void limit_descriptors(size_t most) { descriptors_ = most; }

  // Settles an entry. Before the job runs, this keeps it from being offered.
  void record(uint32_t id, Outcome outcome, const Error* error);

  // A session or an earlier batch has begun to send the entry, so finding it there is no skip.
  void count_as_sent(uint32_t id);

  const SendProgress& progress() const { return *progress_; }

  // Whether the receiver was asked for a generation, and answered. It is not asked if anything is lacking.
  bool sealed() const { return sealed_; }

  // For its sessions.
  Examiner& examiner() const { return examiner_; }
  Standing standing(uint32_t id) const { return standings_[id]; }
  size_t descriptors() const { return descriptors_; }
  bool needs_room_check() const { return check_space_; }
  void room_is_checked() { check_space_ = false; }
  void seal_if_whole(Conversation& conversation);

 private:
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
