// Tells from a frame's own structure whether all of it is there. Decoders cannot: they open frames that have
// been cut short, and some decode them without an error.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "media/frames/timecode.h"
#include "storage/source_root.h"

namespace fw::media {

enum class Fault : uint8_t {
  none,
  empty,
  truncated,
  bad_header,
  format_change,
  timecode_break,
  undecodable,
  unreadable,
};

std::string_view name_of(Fault fault);

// What should stay the same through a sequence.
struct Format {
  std::string_view type;  // Empty if the header was not read.
  uint32_t width = 0;
  uint32_t height = 0;
  uint32_t channels = 0;
  uint32_t bits = 0;
  std::string_view compression;
  uint64_t layout = 0;  // Stands for the rest: byte order, packing, the channels' names.

  auto operator<=>(const Format&) const = default;  // NOLINT(modernize-use-nullptr): it misreads <=>.
  std::string text() const;
};

struct FrameFacts {
  bool checked = false;
  Fault fault = Fault::none;
  std::string detail;  // Of the fault.
  uint64_t size = 0;
  Format format;
  std::optional<Timecode> timecode;
  float rate = 0;  // Frames a second, or 0 if the header has none.
};

// Whether the extension is that of DPX, Cineon, EXR, TIFF, DNG, JPEG or PNG. Others are only checked for
// being empty.
bool has_known_structure(std::string_view name);

// Works from the first bytes of a file alone, and gives nothing if the answer lies beyond them.
std::optional<FrameFacts> check_head(std::string_view name, std::span<const uint8_t> head, uint64_t size);

// Reads from `fd` the few bytes that it needs and `head` lacks. `head` may be empty.
FrameFacts check_frame(std::string_view name, std::span<const uint8_t> head, uint64_t size, int fd);

// For a file that is not being read anyway. It touches little more than one block.
FrameFacts check_file(const std::string& path, const SourceRoot& root = {});

}  // namespace fw::media
