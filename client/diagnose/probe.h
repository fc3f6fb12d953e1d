// framewire probe.
#pragma once

#include "client/output/summary.h"
#include "transfer/probe/probe.h"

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

  // One size at one depth, one way.
  struct Step {
    std::string_view direction;
    const pb::ProbeResult& result;

    uint64_t parcels() const;
    uint64_t bytes() const { return parcels() * result.size(); }
    double seconds() const { return static_cast<double>(std::max<uint64_t>(result.nanoseconds(), 1)) / 1e9; }
    double rate() const { return static_cast<double>(bytes()) / seconds(); }
  };

  using Summary::Summary;

  std::vector<Step> steps() const;
  const ProbeRun& first_run() const { return up.near.lanes().empty() ? down : up; }
  uint32_t protocol() const;
  uint64_t bytes_checked() const;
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
