// The sending end of one connection: it offers a job's entries, and acts on the receiver's replies.
#pragma once

#include <unordered_map>

#include "transfer/send/sender.h"

namespace fw {

class SendSession {
 public:
  // Starts the lanes, lets `work` carry any number of jobs, and returns when both ends agree on the counts.
  static void run(Conversation& conversation, LaneSet& lanes, SendProgress& progress,
                  const std::function<void(SendSession&)>& work);

  // Returns when each of the job's entries is settled. A plain reference must outlive the session.
  void carry(SendJob& job);
  void carry(const std::shared_ptr<SendJob>& job);

 private:
  struct Unsettled {
    uint32_t entry = 0;
    std::weak_ptr<Outgoing> file;        // Weak, so that the file closes once it has been reported.
    std::shared_ptr<Outgoing> resuming;  // From the first HAVE until SEND.
    uint32_t held_extents = 0;
    std::vector<Digest> receiver_has;
    bool asked_for = false;
  };

  SendSession(Conversation& conversation, SendProgress& progress)
      : conversation_(conversation), progress_(progress) {}

  const SourceTree& tree() const { return job_->examiner().tree(); }

  void open(LaneSet& lanes);
  void close();
  void require_room();
  void offer();
  void on_reply(const Reply& reply);
  std::shared_ptr<Outgoing> make_outgoing(uint32_t id, Unsettled& entry);
  void start_resuming(const Reply& have, Unsettled& entry);
  void compare(const std::shared_ptr<Outgoing>& file);
  void send(uint32_t id, Unsettled& entry);
  void dispatch();
  void settle(const Reply& reply, const Unsettled& unsettled);

  Conversation& conversation_;
  SendProgress& progress_;
  SendJob* job_ = nullptr;
  std::vector<std::shared_ptr<SendJob>> still_in_use_;
  uint64_t free_bytes_ = 0;
  uint64_t unsettled_bytes_ = 0;
  uint32_t first_id_ = 0;
  size_t window_ = 0;
  uint32_t next_ = 0;
  std::unordered_map<uint32_t, Unsettled> unsettled_;
  pb::Tally tally_;
  OutgoingFiles empty_files_;
  bool dealt_ = false;
  Dealer dealer_;
  Helpers helpers_;
  Crew crew_{helpers_};
};

}  // namespace fw
