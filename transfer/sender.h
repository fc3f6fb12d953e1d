// The sending end of a job. A job outlives its sessions: each one offers what is not yet settled.
#pragma once

#include "transfer/lane_thread.h"
#include "transfer/outgoing.h"

namespace fw {

enum class Outcome : uint8_t { sent, skipped, failed, would_send };

class SendObserver {
 public:
  virtual ~SendObserver() = default;

  // Once for each entry, on the thread that called run(). `error` is set if it failed.
  virtual void on_settled(uint32_t id, Outcome outcome, const Error* error) = 0;
};

class SendJob {
 public:
  SendJob(Examiner& examiner, SendObserver& observer, bool check_space);

  // Returns when every entry is settled and both ends agree. After peer_lost it can run again.
  void run(Conversation& conversation, LaneSet& lanes);

  const SendProgress& progress() const { return progress_; }

  // Set once the receiver has added a generation, if the examiner was asked for a manifest.
  const std::optional<mhl::Sealed>& sealed() const { return sealed_; }

 private:
  class Session;
  enum class Standing : uint8_t { waiting, asked_for, settled };

  const SourceTree& tree_;
  Examiner& examiner_;
  SendObserver& observer_;
  bool check_space_;
  std::vector<Standing> standings_;
  uint64_t settled_bytes_ = 0;
  SendProgress progress_;
  std::optional<mhl::Sealed> sealed_;
};

}  // namespace fw
