// The receiving end of one session.
#pragma once

#include "storage/destination.h"
#include "storage/ledger.h"
#include "transfer/incoming.h"
#include "transfer/lane_thread.h"

namespace fw {

struct ReceiveJob {
  const pb::Options& options;
  Destination& destination;
  Ledger& ledger;
  ReceiveObserver& observer;
  size_t descriptors;  // How many it may have open.
};

// Returns when all is flushed and both ends agree, with their count.
pb::Tally receive(const ReceiveJob& job, Conversation& conversation, LaneSet& lanes);

}  // namespace fw
