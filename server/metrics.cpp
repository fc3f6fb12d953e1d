#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

namespace fw {
namespace {

using Counters = prometheus::Family<prometheus::Counter>;

prometheus::Labels with(prometheus::Labels labels, const std::string& name, std::string_view value) {
  labels[name] = value;
  return labels;
}

}  // namespace

struct Metrics::Families {
  Counters& counters(const std::string& name, const std::string& help) const {
    return prometheus::BuildCounter().Name(name).Help(help).Register(*registry);
  }

  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  Counters& received = counters("framewire_received_bytes_total", "Payload bytes received and written.");
  Counters& files = counters("framewire_files_total", "Files settled, by outcome.");
  Counters& errors = counters("framewire_errors_total", "Files, jobs and connections that failed, by kind.");
  prometheus::Gauge& active = prometheus::BuildGauge()
                                  .Name("framewire_active_jobs")
                                  .Help("Jobs running now.")
                                  .Register(*registry)
                                  .Add({});
  std::optional<prometheus::Exposer> exposer;
};

class Metrics::Job final : public ReceiveObserver {
 public:
  Job(Metrics& metrics, const prometheus::Labels& labels)
      : metrics_(metrics),
        received_(metrics.families_->received.Add(labels)),
        landed_(metrics.families_->files.Add(with(labels, "outcome", "landed"))),
        skipped_(metrics.families_->files.Add(with(labels, "outcome", "skipped"))),
        failed_(metrics.families_->files.Add(with(labels, "outcome", "failed"))) {
    metrics_.families_->active.Increment();
  }
  ~Job() override { metrics_.families_->active.Decrement(); }

  void on_written(uint64_t bytes) override { received_.Increment(static_cast<double>(bytes)); }

  void on_settled(Verdict verdict, uint64_t /*bytes*/, const Error* error) override {
    if (verdict == Reply::LANDED) landed_.Increment();
    if (verdict == Reply::SKIPPED) skipped_.Increment();
    if (error == nullptr) return;
    failed_.Increment();
    metrics_.count_error(error->kind());
  }

 private:
  Metrics& metrics_;
  prometheus::Counter& received_;
  prometheus::Counter& landed_;
  prometheus::Counter& skipped_;
  prometheus::Counter& failed_;
};

Metrics::Metrics(const std::string& address) : families_(std::make_unique<Families>()) {
  // A series that first appears at 1 shows no increase.
  for (int kind = 0; kind <= static_cast<int>(Kind::interrupted); ++kind) {
    families_->errors.Add({{"kind", std::string(name_of(static_cast<Kind>(kind)))}});
  }
  if (address == "off") return;
  try {
    families_->exposer.emplace(address).RegisterCollectable(families_->registry);
  } catch (const std::exception&) {
    fail(Kind::no_connection,
         "cannot serve metrics on '{}'; set 'metrics' to a free ADDRESS:PORT, or to \"off\"", address);
  }
}

Metrics::~Metrics() = default;

std::unique_ptr<ReceiveObserver> Metrics::observe(const std::string& volume, const std::string& key,
                                                  Transport transport) {
  return std::make_unique<Job>(*this,
                               with({{"volume", volume}, {"key", key}}, "transport", name_of(transport)));
}

void Metrics::count_error(Kind kind) {
  families_->errors.Add({{"kind", std::string(name_of(kind))}}).Increment();
}

}  // namespace fw
