// TIFF and BigTIFF. The file is whole if it holds every directory, every value, and every strip or tile.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "media/frames/frame_reader.h"

namespace fw::media {
namespace {

// Far above real files, and low enough that a hostile one is done with in a moment.
constexpr size_t kMostDirectories = 1 << 16;
constexpr uint64_t kMostValues = 1 << 22;

enum Tag : uint16_t {
  kWidth = 256,
  kHeight = 257,
  kBitsPerSample = 258,
  kCompression = 259,
  kStripOffsets = 273,
  kSamplesPerPixel = 277,
  kStripBytes = 279,
  kTileOffsets = 324,
  kTileBytes = 325,
  kSubDirectories = 330,
};

struct Field {
  uint64_t at = 0;
  uint64_t count = 0;
  size_t value_bytes = 0;
};

using Directory = std::map<uint32_t, Field>;

std::string_view compression_name(uint64_t code) {
  switch (code) {
    case 1:
      return "uncompressed";
    case 5:
      return "lzw";
    case 6:
    case 7:
      return "jpeg";
    case 8:
    case 32946:
      return "zip";
    case 32773:
      return "packbits";
    default:
      return "compressed";
  }
}

class TiffCheck {
 public:
  explicit TiffCheck(FrameReader& file) : file_(file), word_(file.u16(2) == 43 ? 8 : 4) {}

  Format run() {
    const uint64_t first = file_.number(word_, word_);
    // A writer fills this in last.
    if (first == 0) throw Damage{Fault::truncated, "was never finished: it has no directory"};
    Format format;
    std::set<uint64_t> seen{0};
    for (pending_ = {first}; !pending_.empty();) {
      const uint64_t offset = pending_.back();
      pending_.pop_back();
      if (!seen.insert(offset).second) continue;
      if (seen.size() > kMostDirectories)
        bad_header(fmt::format("has over {} directories", kMostDirectories));
      const Directory directory = read_directory(offset);
      if (offset == first) format = format_of(directory);
      if (!check_pieces(directory) && offset == first) bad_header("has no strips or tiles");
      for (const uint64_t child : values(directory, kSubDirectories)) pending_.push_back(child);
    }
    return format;
  }

 private:
  void spend(uint64_t count) {
    if (count > kMostValues - spent_) bad_header(fmt::format("has over {} fields and strips", kMostValues));
    spent_ += count;
  }

  Directory read_directory(uint64_t offset) {
    static constexpr std::array<uint8_t, 19> kTypeBytes{0, 1, 1, 2, 4, 8, 1, 1, 2, 4,
                                                        8, 4, 8, 4, 0, 0, 8, 8, 8};
    const size_t count_bytes = word_ == 8 ? 8 : 2;
    const uint64_t count = file_.number(offset, count_bytes);
    spend(count);
    Directory directory;
    uint64_t entry = offset + count_bytes;
    for (uint64_t index = 0; index < count; ++index, entry += 4 + 2 * word_) {
      const uint32_t tag = file_.u16(entry);
      const uint32_t type = file_.u16(entry + 2);
      if (type >= kTypeBytes.size() || kTypeBytes[type] == 0) continue;
      Field field{entry + 4 + word_, file_.number(entry + 4, word_), kTypeBytes[type]};
      const uint64_t length = std::min(field.count, UINT64_MAX / 8) * field.value_bytes;
      if (length > word_) field.at = file_.number(field.at, word_);
      file_.require(field.at, length);
      directory.emplace(tag, field);
    }
    pending_.push_back(file_.number(entry, word_));
    return directory;
  }

  std::vector<uint64_t> values(const Directory& directory, Tag tag) {
    const auto found = directory.find(tag);
    if (found == directory.end()) return {};
    const Field& field = found->second;
    spend(field.count);
    std::vector<uint64_t> all(field.count);
    for (uint64_t index = 0; index < field.count; ++index) {
      all[index] = file_.number(field.at + index * field.value_bytes, field.value_bytes);
    }
    return all;
  }

  uint32_t value(const Directory& directory, Tag tag, uint32_t otherwise) {
    const std::vector<uint64_t> all = values(directory, tag);
    return all.empty() ? otherwise : std::min<uint64_t>(all[0], UINT32_MAX);
  }

  Format format_of(const Directory& directory) {
    const Format format{.width = value(directory, kWidth, 0),
                        .height = value(directory, kHeight, 0),
                        .channels = value(directory, kSamplesPerPixel, 1),
                        .bits = value(directory, kBitsPerSample, 1),
                        .compression = compression_name(value(directory, kCompression, 1))};
    require_plausible(format.width, format.height);
    return format;
  }

  // Returns whether the directory has any.
  bool check_pieces(const Directory& directory) {
    const bool tiled = directory.contains(kTileOffsets);
    const std::vector<uint64_t> offsets = values(directory, tiled ? kTileOffsets : kStripOffsets);
    std::vector<uint64_t> lengths = values(directory, tiled ? kTileBytes : kStripBytes);
    // Readers work out the length of a lone uncompressed strip, so some writers leave it out.
    if (lengths.empty() && offsets.size() == 1 && value(directory, kCompression, 1) == 1) {
      const Format format = format_of(directory);
      const uint64_t pixel_bits = std::min<uint64_t>(uint64_t{format.channels} * format.bits, 1 << 20);
      lengths.push_back((format.width * pixel_bits + 7) / 8 * format.height);
    }
    lengths.resize(offsets.size(), 1);
    for (size_t piece = 0; piece < offsets.size(); ++piece) file_.require(offsets[piece], lengths[piece]);
    return !offsets.empty();
  }

  FrameReader& file_;
  const size_t word_;  // The width of an offset.
  uint64_t spent_ = 0;
  std::vector<uint64_t> pending_;
};

}  // namespace

void check_tiff(FrameReader& file, FrameFacts& facts) {
  facts.format = TiffCheck(file).run();
}

}  // namespace fw::media
