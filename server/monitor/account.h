// The account of one session of a job, whichever way its files go. It feeds the metrics, the history, the
// audit line and `framewire jobs`.
#pragma once

#include "server/history.h"
#include "server/monitor/metrics.h"
#include "transfer/receive/incoming.h"

namespace fw {

// Any thread may use it.
class Account final : public ReceiveObserver {
 public:
  // `identity` says who and where, and counts nothing yet.
  Account(pb::JobRecord identity, Direction direction, Admission::Place& place, Metrics& metrics);

  // Call before the lanes start.
  void begin(Transport transport);

  void set_totals(uint64_t files, uint64_t bytes);

  void on_written(uint64_t bytes) override;
  void on_settled(Verdict verdict, uint64_t bytes, const Error* error) override;
  void on_landed(std::string_view name) override;
  void on_playable(int64_t through_frame) override;
  void on_flushed(double seconds) override { series_->time_flush(seconds); }

  // This session so far. Also brings the stall metrics up to date.
  pb::JobRecord record();

 private:
  const Direction direction_;
  Admission::Place& place_;
  Metrics& metrics_;
  std::shared_ptr<Metrics::Series> series_;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint64_t> landed_ = 0;
  std::atomic<uint64_t> skipped_ = 0;
  std::atomic<uint64_t> failed_ = 0;
  std::atomic<uint64_t> frames_ = 0;

  std::mutex mutex_;
  pb::JobRecord identity_;
  Deadline began_;
  StallTimes stalls_counted_;
};

// Logs the one line that says who moved what, and how it ended.
void audit(const pb::JobRecord& job);

}  // namespace fw
