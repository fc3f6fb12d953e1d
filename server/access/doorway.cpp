#include "server/access/doorway.h"

#include <array>
#include <map>

#include "server/log.h"

namespace fw {
namespace {

// Longer than a handshake, so that a burst of real clients waits in the backlog and loses nobody.
constexpr std::chrono::milliseconds kStrangerGrace{250};
constexpr std::chrono::milliseconds kAcceptRetryInterval{100};

}  // namespace

Doorway::Doorway(Fd listener, size_t most_strangers, std::function<void(Visitor)> serve)
    : listener_(std::move(listener)), most_strangers_(most_strangers), serve_(std::move(serve)) {}

Doorway::~Doorway() {
  for (Connection& connection : connections_) connection.turn_away.request_stop();
}

void Doorway::attend(const Wakeup& wakeup, Deadline deadline) {
  const Deadline room_at = make_room();
  const bool has_room = room_at == Deadline();
  std::array watched{pollfd{has_room ? listener_.get() : -1, POLLIN, 0}, changed_.watch(), wakeup.watch()};
  wait_for(watched, has_room ? deadline : std::min(deadline, room_at));
  changed_.clear();
  connections_.remove_if([](const Connection& connection) { return connection.ended.load(); });
  if (watched[0].revents != 0) accept_one();
}

// Returns when to look again, or the epoch if there is room now. Refusing newcomers would let anyone lock the
// door by standing in it, so the host with the most strangers loses its oldest.
Deadline Doorway::make_room() {
  if (connections_.size() < most_strangers_) return {};
  size_t strangers = 0;
  bool one_is_leaving = false;
  std::map<std::string_view, size_t> by_host;
  for (const Connection& connection : connections_) {
    if (!connection.stranger) continue;
    ++strangers;
    one_is_leaving |= connection.turn_away.stop_requested();
    ++by_host[connection.host];
  }
  if (strangers < most_strangers_) return {};
  Connection* oldest = nullptr;
  for (Connection& connection : connections_) {
    if (!connection.stranger) continue;
    if (oldest == nullptr || by_host[connection.host] > by_host[oldest->host]) oldest = &connection;
  }
  if (oldest == nullptr || one_is_leaving) return kNever;
  if (Clock::now() < oldest->arrived + kStrangerGrace) return oldest->arrived + kStrangerGrace;
  oldest->turn_away.request_stop();
  return kNever;
}

void Doorway::accept_one() {
  const Address raw;
  socklen_t length = sizeof(sockaddr_storage);
  Fd socket(accept4(listener_.get(), raw.get(), &length, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) {
    // Out of descriptors, the listener stays ready.
    if (errno != EAGAIN && errno != ECONNABORTED) std::this_thread::sleep_for(kAcceptRetryInterval);
    return;
  }
  Connection& connection = connections_.emplace_back();
  Visitor visitor{std::move(socket), Address(raw.get()), connection.turn_away.get_token(),
                  [this, &connection] {
                    connection.stranger = false;
                    changed_.raise();
                  }};
  connection.host = visitor.peer.host();
  try {
    connection.thread = std::jthread([this, &connection, own = std::move(visitor)]() mutable {
      serve_(std::move(own));
      connection.ended = true;
      changed_.raise();
    });
  } catch (const std::system_error& error) {
    connections_.pop_back();
    log_warning("cannot start a thread for a connection", {{"error", error.what()}});
  }
}

}  // namespace fw
