#include "transport/channel.h"

#include <openssl/err.h>

#include "transport/link.h"

namespace fw {
namespace {

constexpr std::chrono::seconds kHeartbeatInterval{2};
constexpr std::chrono::seconds kHangUpLimit{2};

// Above the digests of the largest file, which is the most that a correct peer can make us hold.
constexpr size_t kMostQueuedBytes = kMostFileBytes / kExtentBytes * 20;

struct Length {
  static constexpr size_t kBytes = 4;
  uint32_t bytes = 0;
  static constexpr void fields(auto& self, auto visit) { visit(self.bytes); }
};

}  // namespace

std::optional<std::string_view> take_message(std::string_view& stream) {
  if (stream.size() < Length::kBytes) return std::nullopt;
  const uint32_t length = wire::decode<Length>(reinterpret_cast<const uint8_t*>(stream.data())).bytes;
  if (length > kMostMessageBytes) fail(Kind::protocol, "the peer sent a message of {} bytes", length);
  if (stream.size() - Length::kBytes < length) return std::nullopt;
  const std::string_view message = stream.substr(Length::kBytes, length);
  stream.remove_prefix(Length::kBytes + length);
  return message;
}

Channel::Channel(TlsSession session) : session_(std::move(session)) {
  pump_ = std::jthread([this](const std::stop_token& stop) {
    try {
      pump(stop);
    } catch (const std::exception& exception) {
      const std::lock_guard lock(mutex_);
      breakage_ = as_error(exception);
      changed_.notify_all();
    }
  });
}

Channel::~Channel() {
  pump_.request_stop();
  wakeup_.raise();
}

void Channel::send(std::string_view message) {
  const auto length = wire::encode(Length{static_cast<uint32_t>(message.size())});
  const std::lock_guard lock(mutex_);
  if (breakage_) return;
  if (outbox_.empty()) wakeup_.raise();
  outbox_.append(length.begin(), length.end()).append(message);
}

std::optional<std::string> Channel::receive(Deadline deadline) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, deadline,
                           [this] { return interruption_ || breakage_ || !inbox_.empty(); })) {
    return std::nullopt;
  }
  if (interruption_) throw Error(*interruption_);
  if (inbox_.empty()) throw Error(*breakage_);
  std::string message = std::move(inbox_.front());
  inbox_.pop_front();
  inbox_bytes_ -= message.size() + sizeof(std::string);
  return message;
}

void Channel::interrupt(const Error& cause) {
  const std::lock_guard lock(mutex_);
  if (!interruption_) interruption_ = cause;
  changed_.notify_all();
}

void Channel::await_hang_up() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kHangUpLimit, [this] { return breakage_.has_value(); });
}

void Channel::pump(const std::stop_token& stop) {
  Deadline last_heard = Clock::now();
  Deadline next_heartbeat = last_heard + kHeartbeatInterval;
  while (!stop.stop_requested()) {
    wants_to_write_ = false;
    if (read_some()) last_heard = Clock::now();
    if (Clock::now() - last_heard >= kSilenceLimit) {
      fail(Kind::peer_lost, "the peer has been silent for {} s", kSilenceLimit.count());
    }
    if (Clock::now() >= next_heartbeat) {
      send({});
      next_heartbeat = Clock::now() + kHeartbeatInterval;
    }
    write_some();
    const short events = wants_to_write_ ? POLLIN | POLLOUT : POLLIN;
    std::array watched{pollfd{session_.socket.get(), events, 0}, wakeup_.watch()};
    wait_for(watched, next_heartbeat);
    if (watched[1].revents != 0) wakeup_.clear();
  }
}

bool Channel::read_some() {
  bool heard = false;
  for (std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;;) {
    ERR_clear_error();
    const int length = SSL_read(session_.ssl.get(), record.data(), record.size());
    if (would_block(length)) return heard;
    heard = true;
    std::string_view stream = reading_.append(record.data(), length);
    const std::lock_guard lock(mutex_);
    while (const std::optional<std::string_view> message = take_message(stream)) {
      if (message->empty()) continue;
      inbox_bytes_ += inbox_.emplace_back(*message).size() + sizeof(std::string);
      changed_.notify_all();
    }
    reading_.erase(0, reading_.size() - stream.size());
    if (inbox_bytes_ + outbox_.size() > kMostQueuedBytes)
      fail(Kind::protocol, "the peer floods the command channel");
  }
}

void Channel::write_some() {
  while (true) {
    if (written_ == writing_.size()) {
      const std::lock_guard lock(mutex_);
      writing_ = std::exchange(outbox_, {});
      written_ = 0;
      if (writing_.empty()) return;
    }
    ERR_clear_error();
    const auto length = static_cast<int>(std::min(writing_.size() - written_, kMostMessageBytes));
    const int result = SSL_write(session_.ssl.get(), &writing_[written_], length);
    if (would_block(result)) return;
    written_ += result;
  }
}

bool Channel::would_block(int result) {
  if (result > 0) return false;
  const int wants = SSL_get_error(session_.ssl.get(), result);
  if (wants != SSL_ERROR_WANT_READ && wants != SSL_ERROR_WANT_WRITE)
    fail(Kind::peer_lost, "the connection to the peer broke");
  wants_to_write_ |= wants == SSL_ERROR_WANT_WRITE;
  return true;
}

}  // namespace fw
