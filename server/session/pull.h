// The service's end of a get: the same scan and SendJob as a client's send, confined to a volume.
#pragma once

#include "server/monitor/account.h"
#include "transfer/send/sender.h"

namespace fw {

// One session. Each scans afresh, so the service keeps nothing for a client that has gone.
class Pull final : SendObserver {
 public:
  // Scans. Throws refused, usage or protocol, or what ends the conversation meanwhile.
  Pull(const pb::Request& request, SourceRoot volume, Conversation& conversation, Admission::Place& place,
       Account& account);

  const SourceTree& tree() const { return tree_; }

  // Returns whether everything arrived.
  bool run(LaneSet& lanes);

 private:
  void on_settled(uint32_t id, Outcome outcome, const Error* error) override;
  void on_sealed(const mhl::Sealed& sealed) override { some_failed_ |= !sealed.errors.empty(); }
  void attend(const std::function<void(const std::stop_token&)>& work);
  void tell_contents();
  void tell_findings(const SendJob& job);

  const pb::Pull& order_;
  Conversation& conversation_;
  Admission::Place& place_;
  Account& account_;
  SourceTree tree_;
  std::optional<Examiner> examiner_;
  bool some_failed_ = false;
};

}  // namespace fw
