// One client's session, from its handshake to its closing count.
#pragma once

#include "server/admission.h"
#include "server/config.h"
#include "server/metrics.h"
#include "storage/ledger.h"
#include "transport/rdma/rdma.h"

namespace fw {

// What the service's sessions share.
struct Facilities {
  const Config& config;
  Metrics& metrics;
  Ledger& ledger;
  Admission& admission;
  LaneDesk& desk;
  RdmaListener& rdma;
};

// Serves a new connection, whether lane or command channel, and logs how it ended. Never throws.
void serve_connection(Fd socket, const Facilities& facilities, const std::stop_token& stop);

}  // namespace fw
