// What the lanes of a probe do.
#pragma once

#include <atomic>
#include <condition_variable>

#include "transfer/lanes/lane_thread.h"

namespace fw {

// One lane's part in a step.
struct Lap {
  Deadline began = kNever;
  Deadline ended;
  uint64_t parcels = 0;
  std::vector<Clock::duration> round_trips;  // From sending a parcel to its credit. The latest ones.
};

// Where the lanes of one end meet the thread that runs the probe.
struct ProbeBoard {
  const pb::ProbePlan& plan;

  std::atomic<int> steps_begun = 0;
  std::mutex mutex;
  std::condition_variable lap_ended;
  std::vector<Lap> laps;  // By lane.
  size_t lanes_running = 0;

  std::atomic<uint64_t> parcels_checked = 0;
  std::atomic<uint64_t> bytes_checked = 0;
};

std::unique_ptr<LaneWork> make_probe_sender(LaneThread& thread, ProbeBoard& board);
std::unique_ptr<LaneWork> make_probe_checker(LaneThread& thread, ProbeBoard& board);

}  // namespace fw
