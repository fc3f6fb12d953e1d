// framewire probe.
#pragma once

#include "client/output/summary.h"
#include "transfer/probe.h"

namespace fw {

struct ProbeOptions : Routing {
  std::string service;
  std::string key_file;
  std::vector<uint32_t> sizes{64, 4 << 10, 64 << 10, 1 << 20};
  std::vector<uint32_t> depths{1, 4, 16};
  double seconds = 0.25;  // For each step.
  uint64_t parcels = 0;   // If not 0, a lane ends a step after this many.
  uint64_t seed = 1;
  bool up = true;  // From the client to the service.
  bool down = true;
};

struct ProbeSummary : Summary {
  struct Answer {
    std::string address;
    bool present = false;
    std::string why_not;
  };

  using Summary::Summary;

  std::string text() const;
  std::string json() const;

  uint64_t seed = 0;
  ProbeRun up;
  ProbeRun down;
  std::vector<Answer> fabric;  // Asked only if the command port does not answer.
};

// Throws what ends the probe, leaving in `summary` what it had found by then.
void probe(const ProbeOptions& options, Console& console, ProbeSummary& summary, const std::stop_token& stop);

}  // namespace fw
