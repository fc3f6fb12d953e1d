#include "media/frames/frame_reader.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace fw::media {

std::string_view FrameReader::bytes(uint64_t offset, size_t length) {
  constexpr size_t kWindowBytes = 4096;
  require(offset, length);
  if (offset + length <= head_.size()) return {reinterpret_cast<const char*>(head_.data()) + offset, length};
  if (offset < window_offset_ || offset + length > window_offset_ + window_.size()) {
    if (fd_ < 0) throw BeyondHead{};
    window_.resize(std::min<uint64_t>(std::max(length, kWindowBytes), size_ - offset));
    window_offset_ = offset;
    const ssize_t got = pread(fd_, window_.data(), window_.size(), static_cast<off_t>(offset));
    if (got < 0) throw Damage{Fault::unreadable, system_error(Kind::unreadable, "cannot read").what()};
    if (static_cast<size_t>(got) < window_.size()) throw Damage{Fault::truncated, "shrank while being read"};
  }
  return {reinterpret_cast<const char*>(window_.data()) + (offset - window_offset_), length};
}

uint64_t FrameReader::number(uint64_t offset, size_t length) {
  const std::string_view field = bytes(offset, length);
  uint64_t value = 0;
  for (size_t index = 0; index < length; ++index) {
    value = value << 8 | static_cast<uint8_t>(field[big_endian_ ? index : length - 1 - index]);
  }
  return value;
}

void FrameReader::require(uint64_t offset, uint64_t length) const {
  if (offset <= size_ && length <= size_ - offset) return;
  const uint64_t needed = offset + std::min(length, UINT64_MAX - offset);
  throw Damage{Fault::truncated, fmt::format("has {} bytes, and needs at least {}", size_, needed)};
}

void bad_header(std::string detail) {
  throw Damage{Fault::bad_header, std::move(detail)};
}

void require_plausible(int64_t width, int64_t height) {
  constexpr int64_t kLongestSide = 1 << 20;
  if (width < 1 || height < 1 || width > kLongestSide || height > kLongestSide) {
    bad_header(fmt::format("claims a picture of {}x{}", width, height));
  }
}

float plausible_rate(double rate) {
  return rate > 1 && rate <= 1000 ? static_cast<float>(rate) : 0;
}

}  // namespace fw::media
