#include "transfer/handover.h"

#include <unistd.h>

#include <array>
#include <charconv>

#include "base/error.h"
#include "transport/socket.h"

namespace fw {
namespace {

// Then the length in decimal, and the message.
constexpr std::string_view kMarker = "framewire-handover:";
constexpr size_t kLengthDigits = 6;
constexpr size_t kMostBytes = 1 << 20;

}  // namespace

void write_handover(int fd, const google::protobuf::MessageLite& message) {
  const std::string text =
      fmt::format("{}{:0{}}{}", kMarker, message.ByteSizeLong(), kLengthDigits, message.SerializeAsString());
  for (std::string_view left = text; !left.empty();) {
    const ssize_t written = write(fd, left.data(), left.size());
    if (written < 0) return;
    left.remove_prefix(written);
  }
}

bool read_handover(int fd, google::protobuf::MessageLite& message, Deadline deadline,
                   const std::stop_token& stop) {
  std::array<char, 4096> piece{};
  for (std::string text; text.size() < kMostBytes;) {
    if (!wait_for(pollfd{fd, POLLIN, 0}, deadline, stop))
      fail(Kind::no_connection, "ssh did not log in again in time");
    const ssize_t count = read(fd, piece.data(), piece.size());
    if (count < 0 && errno == EAGAIN) continue;
    if (count <= 0) return false;
    text.append(piece.data(), count);
    const size_t marker = text.find(kMarker);
    const size_t body = marker + kMarker.size() + kLengthDigits;
    if (marker == std::string::npos || text.size() < body) continue;
    size_t length = 0;
    std::from_chars(&text[body - kLengthDigits], &text[body], length);
    if (text.size() - body >= length) return message.ParseFromString(text.substr(body, length));
  }
  return false;
}

}  // namespace fw
