// The receiving end of one session.
#pragma once

#include "storage/destination.h"
#include "storage/ledger.h"
#include "transfer/lanes/lane_thread.h"
#include "transfer/receive/incoming.h"

namespace fw {

struct ReceiveJob {
  const pb::Options& options;
  Destination& destination;
  Ledger& ledger;
  ReceiveObserver& observer;
  size_t descriptors;  // How many it may have open.
};

struct Received {
  pb::Tally tally;
  bool seal_failed = false;  // A generation could not be added, or records a file as failed.
};

// Returns when all is flushed and both ends agree, with their count.
Received receive(const ReceiveJob& job, Conversation& conversation, LaneSet& lanes);

}  // namespace fw
