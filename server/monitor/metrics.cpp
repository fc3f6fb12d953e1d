#include "server/monitor/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "base/text.h"
#include "server/history.h"

namespace fw {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;
using prometheus::Labels;
using prometheus::Registry;

Labels with(Labels labels, const std::string& name, std::string_view value) {
  labels[name] = value;
  return labels;
}

Family<Counter>& counters(Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name("framewire_" + name + "_total").Help(help).Register(registry);
}

Family<prometheus::Gauge>& gauges(Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildGauge().Name("framewire_" + name).Help(help).Register(registry);
}

Family<Histogram>& histograms(Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildHistogram().Name("framewire_" + name + "_seconds").Help(help).Register(registry);
}

Histogram& latencies(Family<Histogram>& family, const Labels& labels) {
  return family.Add(labels, Histogram::BucketBoundaries{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                                        0.25, 0.5, 1, 2.5, 10, 30});
}

void write_readings(const Metrics::Readings& readings, Registry& registry) {
  const auto set = [&](const std::string& name, const std::string& help, double value,
                       const Labels& labels = {}) { gauges(registry, name, help).Add(labels).Set(value); };
  const Admission::Load& load = readings.load;
  set("build_info", "The version, as a label.", 1, {{"version", FRAMEWIRE_VERSION}});
  set("active_jobs", "Jobs running now.", load.running);
  set("queued_jobs", "Jobs waiting for a place.", load.queued);
  set("max_jobs", "The most jobs that run at once.", readings.limits.jobs);
  set("memory_bytes", "Buffers granted to running jobs.", load.memory);
  set("memory_budget_bytes", "The most that buffers may take.", readings.limits.memory);
  set("slots", "Slots granted to running jobs.", load.slots);
  set("slots_in_use", "Slots whose bytes are on their way to or from a disk.", load.slots_at_disk);
  set("rate_limit_bytes_per_second", "The service's rate cap, or 0.", readings.limits.bytes_a_second);
  for (const auto& [name, state] : readings.volumes) {
    set("volume_up", "Whether the volume is mounted and answers.", state.up ? 1 : 0, {{"volume", name}});
    if (!state.up) continue;
    set("volume_free_bytes", "Space that the service can still use.", state.free_bytes, {{"volume", name}});
    set("volume_size_bytes", "The size of the volume's file system.", state.size_bytes, {{"volume", name}});
  }
  for (const PortState& port : readings.ports) {
    const Labels labels{{"device", lossless_utf8(port.device)}, {"port", port.port}};
    set("rdma_port_up", "Whether the port is active.", port.active ? 1 : 0, labels);
    set("rdma_port_rate_bytes_per_second", "The port's signalling rate.", port.bytes_a_second, labels);
    for (const auto& [name, count] : port.counters) {
      counters(registry, "rdma_port_events",
               "The port's own counters, for all programs, by the kernel's names.")
          .Add(with(labels, "counter", name))
          .Increment(count);
    }
  }
}

}  // namespace

struct Metrics::Families {
  Registry registry;
  Family<Counter>& received = counters(registry, "received_bytes", "Payload bytes received and written.");
  Family<Counter>& sent = counters(registry, "sent_bytes", "Payload bytes read and sent.");
  Family<Counter>& files = counters(registry, "files", "Files settled, by outcome.");
  Family<Counter>& frames =
      counters(registry, "frames", "Landed files of a format with one frame to a file.");
  Family<Counter>& stalled =
      counters(registry, "stalled_seconds", "Running jobs' time, by what held them up.");
  Family<Counter>& jobs = counters(registry, "jobs", "Jobs that ended, by outcome.");
  Family<Counter>& reconnections =
      counters(registry, "reconnections", "Sessions that carried on a broken job.");
  Family<Counter>& fallbacks = counters(registry, "tcp_fallbacks", "Sessions that wanted RDMA and took TCP.");
  Family<Counter>& hooks = counters(registry, "on_complete", "Runs of on_complete, by outcome.");
  Family<Counter>& errors = counters(registry, "errors", "Files and jobs that failed, by kind.");
  Counter& strangers =
      counters(registry, "unauthenticated_connections", "Connections that showed no good key.").Add({});
  prometheus::Gauge& config_good =
      gauges(registry, "config_ok", "Whether the last reload succeeded.").Add({});
  Family<prometheus::Gauge>& playable =
      gauges(registry, "playable_frame", "How far the sequence last followed has landed without a gap.");
  Family<Histogram>& disk = histograms(registry, "disk", "The time to write or read one slot.");
  Family<Histogram>& flush = histograms(registry, "flush", "The time to flush and name one group of files.");
};

class Metrics::JobSeries final : public Series {
 public:
  JobSeries(Families& families, const Labels& job, const Labels& volume, Direction direction)
      : bytes_((direction == Direction::in ? families.received : families.sent).Add(job)),
        frames_(families.frames.Add(with(job, "direction", name_of(direction)))),
        disk_(latencies(families.disk, with(volume, "direction", name_of(direction)))),
        flush_(latencies(families.flush, volume)) {
    for (const auto& [verdict, outcome] :
         {std::pair(Reply::LANDED, "landed"), {Reply::SKIPPED, "skipped"}, {Reply::FAILED, "failed"}}) {
      files_[verdict] =
          &families.files.Add(with(with(job, "direction", name_of(direction)), "outcome", outcome));
    }
    for (const Stall stall : kStalls)
      stalls_[stall] = &families.stalled.Add(with(job, "cause", name_of(stall)));
  }

  void count_bytes(uint64_t bytes) override { bytes_.Increment(bytes); }
  void count_file(Verdict verdict) override {
    if (const auto found = files_.find(verdict); found != files_.end()) found->second->Increment();
  }
  void count_frame() override { frames_.Increment(); }
  void count_stall(Stall stall, double seconds) override { stalls_.at(stall)->Increment(seconds); }
  void time_disk(double seconds) override { disk_.Observe(seconds); }
  void time_flush(double seconds) override { flush_.Observe(seconds); }

 private:
  Counter& bytes_;
  Counter& frames_;
  Histogram& disk_;
  Histogram& flush_;
  std::map<Verdict, Counter*> files_;
  std::map<Stall, Counter*> stalls_;
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {
  for (int kind = 0; kind <= static_cast<int>(Kind::interrupted); ++kind)
    families_->errors.Add(with({}, "kind", name_of(static_cast<Kind>(kind))));
  note_reload(true);
}

Metrics::~Metrics() = default;

void Metrics::expect(const Config& config) {
  for (const auto& [name, key] : config.keys) {
    families_->reconnections.Add({{"key", name}});
    families_->fallbacks.Add({{"key", name}});
    for (const std::string& volume : config.volumes_of(key)) {
      for (const Transport transport : {Transport::tcp, Transport::rdma}) {
        if (key.write.contains(volume)) series(volume, name, transport, Direction::in);
        if (key.read.contains(volume)) series(volume, name, transport, Direction::out);
      }
      for (const char* outcome :
           {job_state::kComplete, job_state::kFailed, job_state::kInterrupted, job_state::kRefused})
        families_->jobs.Add({{"volume", volume}, {"key", name}, {"outcome", outcome}});
    }
  }
  for (const auto& volume : config.volumes) {
    for (const char* outcome : {"succeeded", "failed"})
      families_->hooks.Add({{"volume", volume.first}, {"outcome", outcome}});
  }
}

std::unique_ptr<Metrics::Series> Metrics::series(const std::string& volume, const std::string& key,
                                                 Transport transport, Direction direction) {
  return std::make_unique<JobSeries>(
      *families_, with({{"volume", volume}, {"key", key}}, "transport", name_of(transport)),
      Labels{{"volume", volume}}, direction);
}

void Metrics::count_job(const std::string& volume, const std::string& key, const std::string& outcome) {
  families_->jobs.Add({{"volume", volume}, {"key", key}, {"outcome", outcome}}).Increment();
}

void Metrics::count_reconnection(const std::string& key) {
  families_->reconnections.Add({{"key", key}}).Increment();
}

void Metrics::count_fallback(const std::string& key) {
  families_->fallbacks.Add({{"key", key}}).Increment();
}

void Metrics::count_hook(const std::string& volume, bool succeeded) {
  families_->hooks.Add({{"volume", volume}, {"outcome", succeeded ? "succeeded" : "failed"}}).Increment();
}

void Metrics::count_error(Kind kind) {
  families_->errors.Add(with({}, "kind", name_of(kind))).Increment();
}

void Metrics::count_stranger() {
  families_->strangers.Increment();
}

void Metrics::note_playable(const std::string& volume, const std::string& key, int64_t through_frame) {
  families_->playable.Add({{"volume", volume}, {"key", key}}).Set(static_cast<double>(through_frame));
}

void Metrics::note_reload(bool succeeded) {
  families_->config_good.Set(succeeded ? 1 : 0);
}

std::string Metrics::page(const Readings& readings) const {
  Registry now;
  write_readings(readings, now);
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(families_->registry.Collect()) + serializer.Serialize(now.Collect());
}

}  // namespace fw
