#include "server/one_job.h"

#include <unistd.h>

#include <csignal>
#include <sstream>

#include "base/signals.h"
#include "server/log.h"
#include "server/session/session.h"
#include "server/settings/volume.h"
#include "transfer/handover.h"
#include "transfer/receive/own_folders.h"

namespace fw {
namespace {

constexpr const char* kName = "ssh";
constexpr size_t kMostConnections = 64;
constexpr std::chrono::milliseconds kReviewInterval{250};

// For a session that has been told to end. One that takes longer is stuck in a disk.
constexpr unsigned kStopSeconds = 10;

// The address of this host that ssh came to, if sshd has said.
std::string address_reached() {
  const char* connection = getenv("SSH_CONNECTION");
  std::istringstream fields(connection == nullptr ? "" : connection);
  std::string client;
  std::string client_port;
  std::string address;
  fields >> client >> client_port >> address;
  return address;
}

// The fabric is seldom where ssh came in, so it listens everywhere unless the client is on this host.
Fd listen_for(const std::string& reached, uint16_t port) {
  const bool local = reached == "::1" || reached.starts_with("127.");
  return listen_tcp(Address::resolve(local ? reached : "::", port, true).front());
}

// Also says in `welcome` how the client is to name its folder.
Config config_for(const pb::Invitation& invitation, pb::Welcome& welcome) {
  const std::optional<Key> key = Key::parse(invitation.key());
  if (!key) fail(Kind::protocol, "the client sent no key");
  Config config;
  config.allow_unencrypted = invitation.unencrypted();
  NamedKey& rights = config.keys[kName] = {.key = *key};
  welcome.set_volume(kName);
  if (invitation.reading()) {
    rights.read.insert(kName);
    config.volumes[kName].path = "/";
    welcome.set_folder(std::filesystem::current_path());
  } else {
    const NamedFolder named(invitation.folder());
    const NamedFolder folder = invitation.manifest() ? from_outermost_history(named) : named;
    rights.write.insert(kName);
    config.volumes[kName].path = folder.existing;
    welcome.set_folder(folder.missing);
    welcome.set_mount(mount_point_of(named.existing));
  }
  return config;
}

void serve(const pb::Invitation& invitation) {
  std::atomic<bool> over = false;
  const Wakeup wakeup;
  const auto end = [&] {
    over = true;
    wakeup.raise();
  };
  const SignalWatcher signals({SIGINT, SIGTERM, SIGHUP}, [&](int /*signal*/) { end(); });

  pb::Welcome welcome;
  const Config config = config_for(invitation, welcome);
  welcome.set_address(address_reached());
  Fd listener = listen_for(welcome.address(), invitation.port());
  const Address address = Address::of_local(listener.get());
  welcome.set_port(address.port());

  Metrics metrics;
  Roster roster(config, kMostConnections);
  Ledger ledger(invitation.reading() ? ":memory:" : own_ledger_file(), [](const std::string&) {});
  History history(":memory:");
  Hooks hooks(metrics);
  Admission admission(config.limits, raise_descriptor_limit() * 3 / 4);
  LaneDesk desk;
  RdmaListener rdma(address.with_port(address.port() + 1), config.traffic_class, desk,
                    [](const std::string&) {});
  const Facilities facilities{roster, metrics, ledger, history, hooks, admission, desk, rdma};
  Doorway doorway(std::move(listener), kMostConnections,
                  [&](Visitor visitor) { serve_connection(std::move(visitor), facilities); });
  write_handover(STDOUT_FILENO, welcome);

  const std::jthread watcher([&](const std::stop_token& stop) {
    const Wakeup stopped;
    const std::stop_callback on_stop(stop, [&] { stopped.raise(); });
    std::array watched{pollfd{STDIN_FILENO, POLLIN, 0}, stopped.watch()};
    while (watched[0].revents == 0 && watched[1].revents == 0) wait_for(watched);
    end();
  });
  while (!over) {
    doorway.attend(wakeup, Clock::now() + kReviewInterval);
    admission.review();
    roster.review();
  }
  alarm(kStopSeconds);
  roster.close({Kind::peer_lost, "the ssh connection has closed"});
}

}  // namespace

void serve_one_job() {
  // A terminal would echo the key, and alter the bytes.
  if (isatty(STDIN_FILENO) != 0)
    fail(Kind::usage, "one-job is for framewire to start, through ssh with no terminal (ssh -T)");
  // Standard error is the user's screen, where the client already says all that matters.
  silence_log();
  pb::Invitation invitation;
  if (!read_handover(STDIN_FILENO, invitation, kNever, {}))
    fail(Kind::protocol, "no client spoke on standard input");
  try {
    serve(invitation);
  } catch (const std::exception& exception) {
    pb::Welcome refusal;
    describe(as_error(exception), *refusal.mutable_fault());
    write_handover(STDOUT_FILENO, refusal);
  }
}

}  // namespace fw
