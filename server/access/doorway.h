// A thread for each connection, and a cap on those that have not shown a key.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <thread>

#include "transport/socket.h"

namespace fw {

struct Visitor {
  Fd socket;
  Address peer;
  std::stop_token turned_away;   // Heeded until it has shown a key.
  std::function<void()> let_in;  // It then no longer counts as a stranger.
};

// For one thread.
class Doorway {
 public:
  Doorway(Fd listener, size_t most_strangers, std::function<void(Visitor)> serve);
  ~Doorway();  // Turns strangers away, and waits for every thread.

  // Accepts connections and joins those that have ended. Returns by the deadline, or once `wakeup` is raised.
  void attend(const Wakeup& wakeup, Deadline deadline);

  bool empty() const { return connections_.empty(); }

 private:
  struct Connection {
    std::string host;
    Deadline arrived = Clock::now();
    std::stop_source turn_away;
    std::atomic<bool> stranger = true;
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  Deadline make_room();
  void accept_one();

  const Fd listener_;
  const size_t most_strangers_;
  const std::function<void(Visitor)> serve_;
  Wakeup changed_;
  std::list<Connection> connections_;  // In order of arrival.
};

}  // namespace fw
