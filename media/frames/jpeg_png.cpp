// JPEG and PNG. Each is whole if it has its end mark. That is nearly always the last of the file; only where
// it is not, as when a camera adds a trailer or the file is cut short, is the rest searched.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "media/frames/frame_reader.h"

namespace fw::media {
namespace {

using namespace std::string_view_literals;

// Far above real files, and low enough that a hostile one is done with in a moment.
constexpr size_t kMostSegments = 1 << 20;

[[noreturn]] void unfinished() {
  throw Damage{Fault::truncated, "was cut short or never finished: it has no end mark"};
}

bool ends_with(FrameReader& file, std::string_view mark) {
  return file.size() >= mark.size() && file.bytes(file.size() - mark.size(), mark.size()) == mark;
}

// Returns where the coded picture starts. A thumbnail lies inside a segment, so its end mark is passed over.
uint64_t read_jpeg_header(FrameReader& file, Format& format) {
  constexpr uint32_t kFill = 0xff;
  constexpr uint32_t kStartOfScan = 0xda;
  uint64_t at = 2;
  for (size_t segments = 0; segments < kMostSegments; ++segments) {
    // Decoders pass over stray bytes between segments.
    if (file.u8(at++) != kFill || file.u8(at) == kFill || file.u8(at) == 0) continue;
    const uint32_t marker = file.u8(at++);
    const bool starts_frame = marker >> 4 == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc;
    if (starts_frame)
      format = {.width = file.u16(at + 5),
                .height = file.u16(at + 3),
                .channels = file.u8(at + 7),
                .bits = file.u8(at + 2),
                .compression = "jpeg"};
    at += file.u16(at);
    if (marker == kStartOfScan) return at;
  }
  bad_header("has no picture after its header");
}

}  // namespace

void check_jpeg(FrameReader& file, FrameFacts& facts) {
  constexpr std::string_view kEnd = "\xff\xd9";
  constexpr uint64_t kPieceBytes = 256 << 10;
  uint64_t at = read_jpeg_header(file, facts.format);
  require_plausible(facts.format.width, facts.format.height);
  file.require(at, kEnd.size());
  if (ends_with(file, kEnd)) return;
  // The coding keeps the mark out of the picture. Pieces overlap, since it may lie across two.
  for (; at < file.size(); at += kPieceBytes - 1) {
    if (file.bytes(at, std::min(kPieceBytes, file.size() - at)).find(kEnd) != std::string_view::npos) return;
  }
  unfinished();
}

void check_png(FrameReader& file, FrameFacts& facts) {
  constexpr std::string_view kEnd = "\0\0\0\0IEND\xae\x42\x60\x82"sv;
  constexpr std::array<uint32_t, 7> kChannels{1, 0, 3, 3, 2, 0, 4};  // By colour type.
  const uint32_t colour = file.u8(25);
  if (file.bytes(12, 4) != "IHDR" || colour >= kChannels.size()) bad_header("has no usable IHDR chunk");
  facts.format = {.width = file.u32(16),
                  .height = file.u32(20),
                  .channels = kChannels.at(colour),
                  .bits = file.u8(24),
                  .compression = "zip"};
  require_plausible(facts.format.width, facts.format.height);
  if (ends_with(file, kEnd)) return;
  // Around each chunk's data are its length, its type and its checksum.
  uint64_t at = 8;
  for (size_t chunks = 0; chunks < kMostSegments && file.u32(at + 4) != 0; ++chunks) {
    if (file.bytes(at, kEnd.size()) == kEnd) return;
    at += 12 + uint64_t{file.u32(at)};
  }
  unfinished();
}

}  // namespace fw::media
