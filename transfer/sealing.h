// The exchange that adds an ASC MHL generation. The sender has the hashes, and the receiver the history that
// they extend, so the one tells and the other writes.
#pragma once

#include "transfer/conversation.h"
#include "transfer/source/examiner.h"

namespace fw {

// Call it when every entry is settled.
mhl::Sealed ask_to_seal(const Examiner& examiner, Conversation& conversation);

// The warning for a job that did not ask, since it lacks a file.
Problem not_sealed();

class SealTaker {
 public:
  // Seals and answers after the last page. Throws protocol for a page that is malformed or leaves the
  // destination.
  std::optional<mhl::Sealed> take(const pb::Seal& page, Destination& destination, Conversation& conversation,
                                  const std::stop_token& stop);

  bool had_errors() const { return had_errors_; }

 private:
  void hold(size_t path_bytes, size_t hashes);

  mhl::SealOrder order_;
  uint64_t memory_ = 0;
  bool had_errors_ = false;
};

}  // namespace fw
