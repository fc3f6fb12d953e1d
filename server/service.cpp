#include "server/service.h"

#include <fmt/format.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <csignal>

#include "base/signals.h"
#include "base/text.h"
#include "server/log.h"
#include "server/monitor/web.h"
#include "server/session/session.h"
#include "server/settings/volume.h"

namespace fw {
namespace {

using namespace std::chrono_literals;

constexpr auto kReviewInterval = 250ms;
constexpr auto kDrainCheckInterval = 20ms;

// For sessions that have been told to end. One that takes longer is stuck in a disk.
constexpr auto kStopLimit = 10s;

// The limit on open files, shared out. A client that waits and a stranger hold two each.
struct Descriptors {
  size_t limit = raise_descriptor_limit();
  size_t for_jobs = limit * 3 / 4;
  size_t most_clients = std::min<size_t>(4096, limit / 16);
  size_t most_strangers = std::min<size_t>(256, limit / 32);
};

// What signals have asked for.
struct Orders {
  void take(int signal) {
    if (signal == SIGHUP) {
      reload = true;
    } else {
      stops += signal == SIGINT ? 2 : 1;
    }
    wakeup.raise();
  }

  std::atomic<bool> reload = false;
  std::atomic<int> stops = 0;  // The first drains, and the second does not wait.
  Wakeup wakeup;
};

void warn(const std::string& text) {
  log_warning(text);
}

std::string describe(const RdmaListener::Endpoints& endpoints) {
  std::vector<std::string> texts;
  for (const Address& address : endpoints.addresses) texts.push_back(address.text());
  return texts.empty() ? fmt::format("no RDMA, since {}", endpoints.why_none)
                       : fmt::format("RDMA on {}", fmt::join(texts, ", "));
}

class Service {
 public:
  Service(std::filesystem::path config_file, const Config& config, Orders& orders)
      : config_file_(std::move(config_file)),
        first_config_(config),
        orders_(orders),
        address_(Address::resolve(config.listen, config.port).front()),
        roster_(config, descriptors_.most_clients),
        ledger_(config.folder / kLedgerFile, warn),
        history_(config.folder / kHistoryFile),
        admission_(config.limits, descriptors_.for_jobs),
        // iWARP shares TCP's port numbers, so RDMA cannot have the same one.
        rdma_(address_.with_port(config.port + 1), config.traffic_class, desk_, warn),
        doorway_(listen_tcp(address_), descriptors_.most_strangers,
                 [this](Visitor visitor) { serve_connection(std::move(visitor), facilities_); }) {
    metrics_.expect(config);
    if (config.metrics != "off")
      web_.emplace(
          config.metrics, [this] { return metrics_page(); }, [this] { return orders_.stops == 0; });
  }

  ~Service() { roster_.close({Kind::peer_lost, "the service is stopping"}); }

  void serve() {
    if (const std::optional<std::string> refusal = io_uring_refusal()) log_warning(*refusal);
    for (const std::string& doubt : first_config_.doubts()) log_warning(doubt);
    log_info(fmt::format("listening on {}; {}", address_.text(), describe(rdma_.endpoints())),
             {{"version", FRAMEWIRE_VERSION}});
    sd_notify(0, "READY=1");
    reloader_.post([this] { warn_about_volumes(); });
    // With no clients it sleeps until one comes.
    while (orders_.stops == 0) attend(doorway_.empty() ? kNever : next_review_);
  }

  void drain() {
    const std::chrono::seconds limit = roster_.config()->limits.drain;
    const Deadline deadline = Clock::now() + limit;
    const auto patience = std::chrono::microseconds(limit + 2 * kStopLimit);
    sd_notify(0, fmt::format("STOPPING=1\nEXTEND_TIMEOUT_USEC={}", patience.count()).c_str());
    admission_.close();
    log_info("stopping", {{"running_jobs", std::to_string(admission_.load().running)}});
    while (orders_.stops < 2 && Clock::now() < deadline && (admission_.load().running > 0 || !hooks_.idle()))
      attend(Clock::now() + kDrainCheckInterval);
  }

 private:
  void attend(Deadline deadline) {
    doorway_.attend(orders_.wakeup, deadline);
    orders_.wakeup.clear();
    if (orders_.reload.exchange(false)) reloader_.post([this] { reload(); });
    if (Clock::now() < next_review_) return;
    next_review_ = Clock::now() + kReviewInterval;
    admission_.review();
    roster_.review();
  }

  void reload() {
    try {
      Config config = Config::load(config_file_);
      const auto addresses = [](const Config& of) { return std::tie(of.listen, of.port, of.metrics); };
      if (addresses(config) != addresses(first_config_))
        log_warning("listen, port and metrics change only at a restart");
      for (const std::string& doubt : config.doubts()) log_warning(doubt);
      metrics_.expect(config);
      admission_.set_limits(config.limits);
      roster_.reload(std::move(config));
      metrics_.note_reload(true);
      log_info("reloaded");
      warn_about_volumes();
    } catch (const std::exception& exception) {
      metrics_.note_reload(false);
      log_warning("not reloaded; the old settings and keys stay in force", {{"error", exception.what()}});
    }
  }

  void warn_about_volumes() {
    for (const std::string& doubt : doubts_about_volumes(*roster_.config())) log_warning(doubt);
  }

  std::string metrics_page() {
    roster_.live_jobs();  // Brings their stall figures up to date.
    const std::shared_ptr<const Config> config = roster_.config();
    return metrics_.page({admission_.load(), config->limits, volumes_.look(config->volumes), read_ports()});
  }

  const std::filesystem::path config_file_;
  const Config first_config_;
  Orders& orders_;
  const Descriptors descriptors_;
  const Address address_;
  Deadline next_review_;
  Metrics metrics_;
  VolumeWatch volumes_;
  Roster roster_;
  Ledger ledger_;
  History history_;
  Hooks hooks_{metrics_};
  Admission admission_;
  LaneDesk desk_;
  RdmaListener rdma_;
  const Facilities facilities_{roster_, metrics_, ledger_, history_, hooks_, admission_, desk_, rdma_};

  // These have threads that use the rest, so they end first.
  WorkPool reloader_{1};  // Settings name paths, which can hang.
  Doorway doorway_;
  std::optional<Web> web_;
};

// Ends the process unless it is itself ended in time.
std::jthread start_stop_timer() {
  return std::jthread([](const std::stop_token& stopped) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    if (std::condition_variable_any().wait_for(lock, stopped, kStopLimit,
                                               [&] { return stopped.stop_requested(); }))
      return;
    log_warning("a job is stuck in a disk; leaving without it");
    _exit(1);
  });
}

}  // namespace

void run_service(const std::filesystem::path& config_file) {
  Orders orders;
  const SignalWatcher signals({SIGINT, SIGTERM, SIGHUP}, [&](int signal) { orders.take(signal); });
  std::jthread stop_timer;
  Service service(std::filesystem::absolute(config_file), Config::load(config_file), orders);
  service.serve();
  service.drain();
  stop_timer = start_stop_timer();
}

}  // namespace fw
