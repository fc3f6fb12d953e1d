// The exchange that adds an ASC MHL generation. The sender has the hashes, and the receiver the history that
// they extend, so the one tells and the other writes.
#pragma once

#include "transfer/conversation.h"
#include "transfer/examiner.h"

namespace fw {

// Call it when every entry is settled.
mhl::Sealed ask_to_seal(const Examiner& examiner, Conversation& conversation);

class SealTaker {
 public:
  // Seals and answers after the last page. Throws protocol for a page that is malformed or leaves the
  // destination.
  std::optional<mhl::Sealed> take(const pb::Seal& page, Destination& destination, Conversation& conversation,
                                  const std::stop_token& stop);

 private:
  mhl::SealOrder order_;
  uint64_t bytes_ = 0;
};

}  // namespace fw
