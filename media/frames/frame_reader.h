// What the parsers of the frame formats share. Nothing that a header says is trusted: every read is checked
// against the file's size, and none allocates more than a small window.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "media/frames/frame_check.h"

namespace fw::media {

// Thrown to end a check.
struct Damage {
  Fault fault;
  std::string detail;
};

// Thrown when there is no file to read beyond the head from.
struct BeyondHead {};

class FrameReader {
 public:
  FrameReader(std::span<const uint8_t> head, uint64_t size, int fd) : head_(head), size_(size), fd_(fd) {}

  uint64_t size() const { return size_; }
  void set_big_endian(bool big) { big_endian_ = big; }
  bool big_endian() const { return big_endian_; }

  // Valid until the next read.
  std::string_view bytes(uint64_t offset, size_t length);
  uint64_t number(uint64_t offset, size_t length);
  uint32_t u8(uint64_t offset) { return number(offset, 1); }
  uint32_t u16(uint64_t offset) { return number(offset, 2); }
  uint32_t u32(uint64_t offset) { return number(offset, 4); }
  uint64_t u64(uint64_t offset) { return number(offset, 8); }

  // The file is truncated unless it holds these bytes.
  void require(uint64_t offset, uint64_t length) const;

 private:
  std::span<const uint8_t> head_;
  uint64_t size_;
  int fd_;
  bool big_endian_ = false;
  std::vector<uint8_t> window_;
  uint64_t window_offset_ = 0;
};

[[noreturn]] void bad_header(std::string detail);

// Refuses sizes that no picture has. That also keeps the arithmetic on them from overflowing.
void require_plausible(int64_t width, int64_t height);

// 0 for a field that is blank or holds no frame rate.
float plausible_rate(double rate);

// Each is called once the magic number has matched, with the byte order set.
void check_dpx(FrameReader& file, FrameFacts& facts);
void check_cineon(FrameReader& file, FrameFacts& facts);
void check_exr(FrameReader& file, FrameFacts& facts);
void check_jpeg(FrameReader& file, FrameFacts& facts);
void check_png(FrameReader& file, FrameFacts& facts);
void check_tiff(FrameReader& file, FrameFacts& facts);

}  // namespace fw::media
