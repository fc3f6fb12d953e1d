#include "server/monitor/account.h"

#include "media/names/sequence.h"
#include "server/log.h"

namespace fw {

Account::Account(pb::JobRecord identity, Direction direction, Admission::Place& place, Metrics& metrics)
    : direction_(direction), place_(place), metrics_(metrics), identity_(std::move(identity)) {
  identity_.set_state(job_state::kQueued);
}

void Account::begin(Transport transport) {
  const std::lock_guard lock(mutex_);
  identity_.set_state(job_state::kRunning);
  identity_.set_transport(std::string(name_of(transport)));
  began_ = Clock::now();
  series_ = metrics_.series(identity_.volume(), identity_.key(), transport, direction_);
  place_.gauges()->on_disk_done = [series = series_](double seconds) { series->time_disk(seconds); };
}

void Account::set_totals(uint64_t files, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  identity_.set_total_files(files);
  identity_.set_total_bytes(bytes);
}

void Account::on_written(uint64_t bytes) {
  bytes_ += bytes;
  series_->count_bytes(bytes);
  place_.note_progress();
}

void Account::on_settled(Verdict verdict, uint64_t /*bytes*/, const Error* error) {
  if (verdict == Reply::LANDED) ++landed_;
  if (verdict == Reply::SKIPPED) ++skipped_;
  if (verdict == Reply::FAILED) ++failed_;
  series_->count_file(verdict);
  if (error != nullptr) metrics_.count_error(error->kind());
  place_.note_progress();
}

void Account::on_landed(std::string_view name) {
  if (!media::is_frame_name(name)) return;
  ++frames_;
  series_->count_frame();
}

void Account::on_playable(int64_t through_frame) {
  const std::lock_guard lock(mutex_);
  identity_.set_playable_through(through_frame);
  metrics_.note_playable(identity_.volume(), identity_.key(), through_frame);
}

pb::JobRecord Account::record() {
  const std::lock_guard lock(mutex_);
  pb::JobRecord record = identity_;
  if (!series_) return record;
  StallSheet& sheet = *place_.gauges()->stalls;
  const StallTimes stalls = sheet.totals();
  for (const Stall stall : kStalls) series_->count_stall(stall, stalls[stall] - stalls_counted_[stall]);
  stalls_counted_ = stalls;
  record.set_seconds(std::chrono::duration<double>(Clock::now() - began_).count());
  record.set_bytes(bytes_);
  record.set_landed(landed_);
  record.set_skipped(skipped_);
  record.set_failed(failed_);
  record.set_frames(frames_);
  if (bytes_ > 0) record.set_bottleneck(std::string(sheet.bottleneck(direction_ == Direction::out).name));
  return record;
}

void audit(const pb::JobRecord& job) {
  const LogFields fields{{"job", job.id()},
                         {"outcome", job.state()},
                         {"key", job.key()},
                         {"peer", job.peer()},
                         {"direction", job.direction()},
                         {"volume", job.volume()},
                         {"folder", job.folder()},
                         {"transport", job.transport()},
                         {"encrypted", job.encrypted() ? "true" : "false"},
                         {"landed", std::to_string(job.landed())},
                         {"skipped", std::to_string(job.skipped())},
                         {"failed", std::to_string(job.failed())},
                         {"bytes", std::to_string(job.bytes())},
                         {"seconds", fmt::format("{:.3f}", job.seconds())},
                         {"sessions", std::to_string(job.sessions())},
                         {"bottleneck", job.bottleneck()},
                         {"kind", job.fault().kind()},
                         {"error", job.fault().message()}};
  const bool well = !job.has_fault() && job.state() != job_state::kFailed;
  well ? log_info("audit", fields) : log_warning("audit", fields);
}

}  // namespace fw
