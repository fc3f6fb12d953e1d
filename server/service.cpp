#include "server/service.h"

#include <fmt/format.h>

#include "server/job.h"
#include "server/log.h"

namespace fw {
namespace {

constexpr size_t kMostConnections = 1024;
constexpr std::chrono::milliseconds kAcceptRetryInterval{100};

// Threads that are joined soon after they end.
class Connections {
 public:
  size_t count() const { return threads_.size(); }
  pollfd watch() const { return one_ended_.watch(); }

  template <typename Work>
  void start(Work work) {
    Connection& connection = threads_.emplace_back();
    try {
      connection.thread = std::jthread([this, &connection, serve = std::move(work)]() mutable {
        serve();
        connection.ended = true;
        one_ended_.raise();
      });
    } catch (const std::system_error& error) {
      threads_.pop_back();
      log_warning(fmt::format("cannot start a thread for a connection: {}", error.what()));
    }
  }

  void reap() {
    one_ended_.clear();
    threads_.remove_if([](const Connection& connection) { return connection.ended.load(); });
  }

 private:
  struct Connection {
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  Wakeup one_ended_;
  std::list<Connection> threads_;
};

std::string describe(const RdmaListener::Endpoints& endpoints) {
  std::vector<std::string> texts;
  for (const Address& address : endpoints.addresses) texts.push_back(address.text());
  return texts.empty() ? fmt::format("no RDMA, since {}", endpoints.why_none)
                       : fmt::format("RDMA on {}", fmt::join(texts, ", "));
}

}  // namespace

void run_service(const Config& config, const std::stop_token& stop) {
  const Address address = Address::resolve(config.listen, config.port).front();
  const Fd listener = listen_tcp(address);
  Metrics metrics(config.metrics);
  // So that a scrape before the first job finds the series at zero.
  for (const auto& [name, key] : config.keys) {
    for (const std::string& volume : key.write) {
      for (const Transport transport : {Transport::tcp, Transport::rdma})
        metrics.observe(volume, name, transport);
    }
  }
  Ledger ledger(config.folder / kLedgerFile, log_warning);
  Admission admission;
  LaneDesk desk;
  // iWARP shares TCP's port numbers, so RDMA cannot have the same one.
  RdmaListener rdma(address.with_port(config.port + 1), desk, log_warning);
  const Facilities facilities{config, metrics, ledger, admission, desk, rdma};
  if (const std::optional<std::string> refusal = io_uring_refusal()) log_warning(*refusal);
  log_info(fmt::format("listening on {}; {}", address.text(), describe(rdma.endpoints())));

  Connections connections;
  const Wakeup stopped;
  const std::stop_callback wake(stop, [&] { stopped.raise(); });
  while (!stop.stop_requested()) {
    const short accepting = connections.count() < kMostConnections ? POLLIN : 0;
    std::array watched{pollfd{listener.get(), accepting, 0}, connections.watch(), stopped.watch()};
    wait_for(watched);
    connections.reap();
    if (watched[0].revents == 0) continue;
    if (Fd socket{accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)}) {
      connections.start(
          [&, own = std::move(socket)]() mutable { serve_connection(std::move(own), facilities, stop); });
    } else if (errno != EAGAIN) {
      std::this_thread::sleep_for(kAcceptRetryInterval);  // Out of descriptors: the listener stays ready.
    }
  }
  log_info("stopping");
}

}  // namespace fw
