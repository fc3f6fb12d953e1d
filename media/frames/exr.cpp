// OpenEXR: scan lines or tiles, flat or deep, in one part or many. The file is whole if its tables name every
// chunk, and the chunk that lies last ends inside it.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

#include "media/frames/frame_reader.h"

namespace fw::media {
namespace {

constexpr uint32_t kTiledFlag = 0x200;
constexpr uint32_t kDeepFlag = 0x800;
constexpr uint32_t kMultipartFlag = 0x1000;

// Far above real files, and low enough that a hostile one is done with in a moment.
constexpr size_t kMostFields = 1 << 20;
constexpr uint64_t kMostChunks = 1 << 24;

struct Compression {
  std::string_view name;
  uint64_t chunk_lines;
};

constexpr auto kCompressions = std::to_array<Compression>({{"uncompressed", 1},
                                                           {"rle", 1},
                                                           {"zips", 1},
                                                           {"zip", 16},
                                                           {"piz", 32},
                                                           {"pxr24", 16},
                                                           {"b44", 32},
                                                           {"b44a", 32},
                                                           {"dwaa", 32},
                                                           {"dwab", 256},
                                                           {"htj2k256", 256},
                                                           {"htj2k32", 32}});

struct Size {
  int64_t width = 0;
  int64_t height = 0;
};

struct Part {
  bool tiled = false;
  bool deep = false;
  Size data;
  Size tile;
  uint32_t level_mode = 0;
  uint32_t compression = 0;
  uint64_t stated_chunks = 0;
};

uint64_t count_tiles(const Part& part) {
  constexpr uint32_t kMipmap = 1;
  constexpr uint32_t kRipmap = 2;
  if (part.tile.width < 1 || part.tile.height < 1) bad_header("has tiles of no size");
  const uint32_t mode = part.level_mode & 0xf;
  const bool round_up = (part.level_mode >> 4) != 0;
  const auto levels = [&](uint64_t side) {
    return static_cast<int>(std::bit_width(round_up ? std::bit_ceil(side) : side));
  };
  const auto tiles = [&](int64_t side, int64_t tile, int level) {
    const int64_t scaled = std::max<int64_t>((side + (round_up ? (int64_t{1} << level) - 1 : 0)) >> level, 1);
    return static_cast<uint64_t>((scaled + tile - 1) / tile);
  };
  const auto [width, height] = part.data;
  uint64_t count = 0;
  if (mode == kRipmap) {
    for (int x = 0; x < levels(width); ++x) {
      for (int y = 0; y < levels(height); ++y) {
        count += tiles(width, part.tile.width, x) * tiles(height, part.tile.height, y);
      }
    }
    return count;
  }
  for (int level = 0; level < (mode == kMipmap ? levels(std::max(width, height)) : 1); ++level) {
    count += tiles(width, part.tile.width, level) * tiles(height, part.tile.height, level);
  }
  return count;
}

uint64_t count_chunks(const Part& part) {
  require_plausible(part.data.width, part.data.height);
  if (part.tiled) return count_tiles(part);
  if (part.compression >= kCompressions.size()) {
    if (part.stated_chunks == 0) bad_header(fmt::format("has the unknown compression {}", part.compression));
    return part.stated_chunks;
  }
  const uint64_t lines = kCompressions[part.compression].chunk_lines;
  return (part.data.height + lines - 1) / lines;
}

class ExrCheck {
 public:
  ExrCheck(FrameReader& file, FrameFacts& facts) : file_(file), facts_(facts), flags_(file.u32(4)) {}

  void run() {
    if ((flags_ & 0xff) != 2) bad_header(fmt::format("claims EXR version {}", flags_ & 0xff));
    do {
      read_part();
    } while (multipart() && file_.u8(at_) != 0);
    if (multipart()) ++at_;
    check_chunks();
  }

 private:
  bool multipart() const { return (flags_ & kMultipartFlag) != 0; }

  std::string read_name(uint64_t& at) {
    if (++fields_ > kMostFields) bad_header(fmt::format("has more than {} header fields", kMostFields));
    std::string name;
    while (const uint32_t letter = file_.u8(at++)) {
      if (name.size() == 255) bad_header("has a header field with no end to its name");
      name += static_cast<char>(letter);
    }
    return name;
  }

  Size read_box(uint64_t at) {
    const auto edge = [&](uint64_t index) {
      return int64_t{static_cast<int32_t>(file_.u32(at + 4 * index))};
    };
    return {edge(2) - edge(0) + 1, edge(3) - edge(1) + 1};
  }

  void read_channels(uint64_t at) {
    constexpr uint32_t kHalf = 1;
    Format& format = facts_.format;
    for (std::string name; !(name = read_name(at)).empty(); at += 16) {
      const uint32_t type = file_.u32(at);
      ++format.channels;
      format.bits = std::max(format.bits, type == kHalf ? 16U : 32U);
      format.layout = format.layout * 65599 + std::hash<std::string>{}(name) + type;
    }
  }

  // The data window may change from frame to frame; the display window is the picture's size.
  void read_picture_attribute(const std::string& name, const std::string& type, uint64_t value) {
    if (name == "displayWindow") {
      const Size display = read_box(value);
      require_plausible(display.width, display.height);
      facts_.format.width = display.width;
      facts_.format.height = display.height;
    } else if (name == "timeCode" && type == "timecode") {
      facts_.timecode = Timecode::from_bcd(file_.u32(value));
    } else if (name == "framesPerSecond" && type == "rational") {
      facts_.rate = plausible_rate(file_.u32(value) / std::max<double>(file_.u32(value + 4), 1));
    }
  }

  void read_part() {
    Part part{.tiled = (flags_ & kTiledFlag) != 0, .deep = !multipart() && (flags_ & kDeepFlag) != 0};
    for (std::string name; !(name = read_name(at_)).empty();) {
      const std::string type = read_name(at_);
      const uint32_t length = file_.u32(at_);
      const uint64_t value = at_ + 4;
      file_.require(value, length);
      at_ = value + length;
      if (name == "channels") {
        read_channels(value);
      } else if (name == "compression") {
        part.compression = file_.u8(value);
      } else if (name == "dataWindow") {
        part.data = read_box(value);
      } else if (name == "tiles" && type == "tiledesc") {
        part.tile = {file_.u32(value), file_.u32(value + 4)};
        part.level_mode = file_.u8(value + 8);
      } else if (name == "chunkCount") {
        part.stated_chunks = file_.u32(value);
      } else if (name == "type" && (flags_ & (kMultipartFlag | kDeepFlag)) != 0) {
        const std::string_view layout = file_.bytes(value, std::min(length, 16U));
        part.tiled = layout.find("tile") != std::string_view::npos;
        part.deep = layout.starts_with("deep");
      } else if (parts_.empty()) {
        read_picture_attribute(name, type, value);
      }
    }
    if (parts_.empty()) {
      facts_.format.compression =
          part.compression < kCompressions.size() ? kCompressions[part.compression].name : "compressed";
    }
    chunks_ += count_chunks(part);
    if (chunks_ > kMostChunks) bad_header(fmt::format("claims {} chunks", chunks_));
    parts_.push_back(part);
  }

  void check_chunks() {
    file_.require(at_, chunks_ * 8);
    const uint64_t tables_end = at_ + chunks_ * 8;
    uint64_t last = 0;
    for (uint64_t entry = at_; entry < tables_end; entry += 8) {
      const uint64_t offset = file_.u64(entry);
      // A writer fills in the tables last, so a render that died leaves zeros.
      if (offset == 0) throw Damage{Fault::truncated, "was never finished: its chunk table has blanks"};
      if (offset < tables_end) bad_header("has a chunk table that points into its header");
      last = std::max(last, offset);
    }

    file_.require(last, 8);
    const uint32_t part_number = multipart() ? file_.u32(last) : 0;
    if (part_number >= parts_.size()) bad_header("has a last chunk that belongs to no part");
    const Part& part = parts_[part_number];
    const uint64_t sizes = last + (multipart() ? 4 : 0) + (part.tiled ? 16 : 4);
    if (part.deep) {
      const uint64_t table_bytes = file_.u64(sizes);
      file_.require(sizes + 24, table_bytes);
      file_.require(sizes + 24 + table_bytes, file_.u64(sizes + 8));
    } else {
      const uint32_t length = file_.u32(sizes);
      if (length == 0) throw Damage{Fault::truncated, "was never finished: its last chunk is blank"};
      file_.require(sizes + 4, length);
    }
  }

  FrameReader& file_;
  FrameFacts& facts_;
  const uint32_t flags_;
  uint64_t at_ = 8;
  size_t fields_ = 0;
  uint64_t chunks_ = 0;
  std::vector<Part> parts_;
};

}  // namespace

void check_exr(FrameReader& file, FrameFacts& facts) {
  ExrCheck(file, facts).run();
}

}  // namespace fw::media
