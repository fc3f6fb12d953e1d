// One connection, from its handshake to its end.
#pragma once

#include "server/access/doorway.h"
#include "server/session/hooks.h"
#include "server/session/roster.h"
#include "storage/ledger.h"
#include "transport/rdma/rdma.h"

namespace fw {

// What the service's sessions share.
struct Facilities {
  Roster& roster;
  Metrics& metrics;
  Ledger& ledger;
  History& history;
  Hooks& hooks;
  Admission& admission;
  LaneDesk& desk;
  RdmaListener& rdma;
};

// A client that has shown its key.
struct Session {
  const Facilities& facilities;
  Conversation& conversation;
  Roster::Entry& entry;
  const Address& peer;
};

// Serves a new connection, whether lane or command channel, and logs how it ended. Never throws.
void serve_connection(Visitor visitor, const Facilities& facilities);

}  // namespace fw
