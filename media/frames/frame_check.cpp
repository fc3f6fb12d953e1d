#include "media/frames/frame_check.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/fd.h"
#include "media/frames/frame_reader.h"
#include "media/names/sequence.h"
#include "storage/file_state.h"

namespace fw::media {
namespace {

using namespace std::string_view_literals;

struct Magic {
  std::string_view bytes;
  std::string_view type;
  bool big_endian;
  void (*check)(FrameReader&, FrameFacts&);
};

constexpr auto kMagics = std::to_array<Magic>({
    {"SDPX", "DPX", true, check_dpx},
    {"XPDS", "DPX", false, check_dpx},
    {"\x80\x2a\x5f\xd7", "Cineon", true, check_cineon},
    {"\xd7\x5f\x2a\x80", "Cineon", false, check_cineon},
    {"\x76\x2f\x31\x01", "EXR", false, check_exr},
    {"MM\0*"sv, "TIFF", true, check_tiff},
    {"II*\0"sv, "TIFF", false, check_tiff},
    {"MM\0+"sv, "TIFF", true, check_tiff},
    {"II+\0"sv, "TIFF", false, check_tiff},
    {"\xff\xd8\xff", "JPEG", true, check_jpeg},
    {"\x89PNG", "PNG", true, check_png},
});

// The content picks the parser: DPX frames named .cin are common, and every reader takes them.
void check_structure(FrameReader& file, FrameFacts& facts) {
  const std::string_view start = file.bytes(0, std::min<uint64_t>(file.size(), 4));
  const auto* magic = std::find_if(kMagics.begin(), kMagics.end(), [&](const Magic& known) {
    return known.bytes.starts_with(start.substr(0, known.bytes.size()));
  });
  if (magic == kMagics.end()) bad_header("does not start with a DPX, Cineon, EXR, TIFF, JPEG or PNG header");
  file.set_big_endian(magic->big_endian);
  magic->check(file, facts);
  facts.format.type = magic->type;
}

}  // namespace

std::string_view name_of(Fault fault) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"none", "empty", "truncated", "bad_header", "format_change",
                                       "timecode_break", "undecodable", "unreadable"});
  return kNames.at(static_cast<size_t>(fault));
}

std::string Format::text() const {
  return fmt::format("{} {}x{}, {} x {}-bit, {}", type, width, height, channels, bits, compression);
}

bool has_known_structure(std::string_view name) {
  static constexpr auto kExtensions = std::to_array<std::string_view>(
      {"dpx", "exr", "cin", "tif", "tiff", "dng", "sxr", "mxr", "jpg", "jpeg", "png"});
  return std::find(kExtensions.begin(), kExtensions.end(), extension_of(name)) != kExtensions.end();
}

std::optional<FrameFacts> check_head(std::string_view name, std::span<const uint8_t> head, uint64_t size) {
  try {
    return check_frame(name, head, size, -1);
  } catch (const BeyondHead&) {
    return std::nullopt;
  }
}

FrameFacts check_frame(std::string_view name, std::span<const uint8_t> head, uint64_t size, int fd) {
  FrameFacts facts{.checked = true, .size = size};
  try {
    if (size == 0) throw Damage{Fault::empty, "has no bytes"};
    FrameReader file(head, size, fd);
    if (has_known_structure(name)) check_structure(file, facts);
  } catch (Damage& damage) {
    facts.fault = damage.fault;
    facts.detail = std::move(damage.detail);
  }
  return facts;
}

FrameFacts check_file(const std::string& path, const SourceRoot& root) {
  const Fd file = root.open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  const std::optional<FileState> state = file ? state_of(file.get()) : std::nullopt;
  if (!state) {
    return {.checked = true,
            .fault = Fault::unreadable,
            .detail = source_error(Kind::unreadable, "cannot be opened").what()};
  }
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_RANDOM);
  return check_frame(path, {}, state->size, file.get());
}

}  // namespace fw::media
