// A test of a session's lanes with no disks: seeded patterns, every byte checked. Both programs run this.
#pragma once

#include "transfer/lanes/lane_thread.h"

namespace fw {

inline constexpr int kMostProbeSteps = 64;
// For the steps of one direction together.
inline constexpr std::chrono::seconds kMostProbeTime{300};

struct ProbeRun {
  pb::ProbeEnd near;
  pb::ProbeEnd far;
  std::vector<pb::ProbeResult> results;  // One for each step that has ended.
};

// Throws `kind` unless the plan is within the limits.
void check_probe_plan(const pb::ProbePlan& plan, Kind kind);

// The client's part. Fills in `run` as it goes, and throws mismatch if a byte arrives wrong.
void lead_probe(const pb::ProbePlan& plan, Conversation& conversation, LaneSet& lanes, ProbeRun& run);

// The service's part. Returns the bytes that crossed.
uint64_t serve_probe(Conversation& conversation, LaneSet& lanes);

}  // namespace fw
