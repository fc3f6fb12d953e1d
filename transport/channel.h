// The command channel: whole messages over TLS.
//
// A thread of its own keeps it drained and sends heartbeats, so a slow disk is never taken for a dead peer.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "transport/tls.h"

namespace fw {

inline constexpr size_t kMostMessageBytes = 8 << 20;

// Takes the first message, which is a 32-bit length and that many bytes, off a stream. A heartbeat is empty.
std::optional<std::string_view> take_message(std::string_view& stream);

// Any thread may call any method.
class Channel {
 public:
  explicit Channel(TlsSession session);
  ~Channel();

  const Secret& exported_secret() const { return session_.exported; }

  // Never blocks or throws: a broken channel shows in receive().
  void send(std::string_view message);

  // Empty at the deadline. Throws the cause given to interrupt(), or once all has been read, why it broke.
  std::optional<std::string> receive(Deadline deadline = kNever);

  // Ends the job from another thread. The first cause is kept.
  void interrupt(const Error& cause);

  // Gives the peer a moment to read a last message and hang up, before it sees the lanes break.
  void await_hang_up();

 private:
  void pump(const std::stop_token& stop);
  bool read_some();
  void write_some();
  bool would_block(int result);

  TlsSession session_;
  Wakeup wakeup_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string outbox_;
  std::deque<std::string> inbox_;
  size_t inbox_bytes_ = 0;
  std::optional<Error> interruption_;
  std::optional<Error> breakage_;

  // The pump's own.
  std::string reading_;
  std::string writing_;
  size_t written_ = 0;
  bool wants_to_write_ = false;

  std::jthread pump_;
};

}  // namespace fw
