// Runs volumes' on_complete commands, a few at a time and apart from any job.
#pragma once

#include <atomic>

#include "base/work_pool.h"
#include "server/monitor/metrics.h"
#include "server/settings/config.h"
#include "transfer/messages.pb.h"

namespace fw {

class Hooks {
 public:
  explicit Hooks(Metrics& metrics) : metrics_(metrics) {}
  ~Hooks();  // Kills the commands that still run, and logs those that never did.

  // Returns at once. Does nothing if the volume has no command.
  void job_completed(const Volume& volume, const pb::JobRecord& job);

  bool idle() const { return unfinished_ == 0; }

 private:
  void report(const pb::JobRecord& job, const std::string& failure);

  Metrics& metrics_;
  std::atomic<size_t> unfinished_ = 0;
  std::stop_source stop_;
  WorkPool pool_{4};
};

}  // namespace fw
