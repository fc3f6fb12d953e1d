// DPX (SMPTE 268M) and its parent, Cineon. Their length follows from offset, geometry and packing. The field
// that states it is too often wrong to count as more than a second opinion.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "media/frames/frame_reader.h"

namespace fw::media {
namespace {

constexpr uint32_t kUndefined = 0xffffffff;

uint64_t divide_up(uint64_t value, uint64_t unit) {
  return (value + unit - 1) / unit;
}

// Samples in cells: as many as fit in each, or back to back if there are none.
struct Packing {
  uint32_t bits = 0;
  uint32_t cell_bits = 0;

  uint64_t bytes(uint64_t samples) const {
    if (cell_bits < bits) return divide_up(samples * bits, 8);
    return divide_up(samples, cell_bits / bits) * (cell_bits / 8);
  }
};

struct Raster {
  uint64_t offset = 0;
  uint64_t rows = 0;
  uint64_t row_samples = 0;
  uint64_t row_padding = 0;
  Packing packing;

  // By the standard, each row starts on a 32-bit word.
  uint64_t padded_end() const {
    return offset + rows * divide_up(packing.bytes(row_samples), 4) * 4 + (rows - 1) * row_padding;
  }
  uint64_t tight_end() const { return offset + packing.bytes(rows * row_samples); }
};

// Some scanners and encoders run the rows together. A file shorter than the standard asks is taken for one of
// theirs only if it ends just where theirs would, or where its header says.
void require_raster(const FrameReader& file, const Raster& raster, uint64_t stated_size) {
  const uint64_t size = file.size();
  const uint64_t tight = raster.tight_end();
  const bool is_tight =
      size == tight || size == divide_up(tight, 4) * 4 || (size > tight && size == stated_size);
  if (!is_tight) file.require(0, raster.padded_end());
}

uint32_t defined_or_zero(uint32_t field) {
  return field == kUndefined ? 0 : field;
}

uint32_t samples_per_pixel(uint32_t descriptor) {
  if (descriptor == 100) return 2;
  if (descriptor == 50 || descriptor == 101 || descriptor == 102) return 3;
  if (descriptor == 51 || descriptor == 52 || descriptor == 103) return 4;
  return descriptor >= 150 && descriptor <= 156 ? descriptor - 148 : 1;
}

constexpr uint32_t kGenericHeaderBytes = 1664;

bool is_offset(uint32_t field) {
  return field >= kGenericHeaderBytes && field != kUndefined;
}

// Of the two fields that give it, writers leave either blank.
uint32_t first_dpx_offset(FrameReader& file) {
  const uint32_t of_file = file.u32(4);
  const uint32_t of_element = file.u32(808);
  if (is_offset(of_file) && is_offset(of_element)) return std::min(of_file, of_element);
  if (!is_offset(of_file) && !is_offset(of_element)) {
    bad_header(fmt::format("claims that its picture starts at byte {}", of_file));
  }
  return is_offset(of_file) ? of_file : of_element;
}

// Where there is no industry header, its place holds pixels or padding.
void read_industry_header(FrameReader& file, uint32_t picture_offset, FrameFacts& facts) {
  if (picture_offset < 2048 || file.u32(28) == 0) return;
  facts.timecode = Timecode::from_bcd(file.u32(1920));
  facts.rate = plausible_rate(std::bit_cast<float>(file.u32(1724)));
  if (facts.rate == 0) facts.rate = plausible_rate(std::bit_cast<float>(file.u32(1940)));
}

}  // namespace

void check_dpx(FrameReader& file, FrameFacts& facts) {
  file.require(0, kGenericHeaderBytes);
  Format& format = facts.format;
  format = {
      .width = file.u32(772), .height = file.u32(776), .bits = file.u8(803), .layout = file.big_endian()};
  require_plausible(format.width, format.height);
  const uint32_t elements = file.u16(770);
  if (elements < 1 || elements > 8) bad_header(fmt::format("claims {} image elements", elements));
  const uint32_t stated_size = defined_or_zero(file.u32(16));
  const uint32_t picture_offset = first_dpx_offset(file);

  uint64_t next_offset = picture_offset;
  for (uint32_t index = 0; index < elements; ++index) {
    const uint64_t element = 780 + 72 * index;
    const uint32_t descriptor = file.u8(element + 20);
    const uint32_t bits = file.u8(element + 23);
    if (bits != 10 && bits != 12 && (!std::has_single_bit(bits) || bits > 64)) {
      bad_header(fmt::format("claims {} bits a sample", bits));
    }
    const uint32_t packing = file.u16(element + 24);
    const Packing filled{bits, bits == 10 ? 32U : bits == 12 ? 16U : 0U};
    const uint32_t own_offset = file.u32(element + 28);
    Raster raster{.offset = index > 0 && is_offset(own_offset) ? own_offset : next_offset,
                  .rows = format.height,
                  .row_samples = uint64_t{format.width} * samples_per_pixel(descriptor),
                  .row_padding = defined_or_zero(file.u32(element + 32)),
                  .packing = filled};
    // Some writers fill their words and say that they pack them.
    if (packing == 0 && raster.padded_end() != stated_size) raster.packing.cell_bits = 0;

    const bool run_length = file.u16(element + 26) == 1;
    if (run_length) {
      file.require(0, std::max<uint64_t>(stated_size, raster.offset + 1));
    } else {
      require_raster(file, raster, stated_size);
      next_offset = raster.tight_end();
    }
    format.channels += samples_per_pixel(descriptor);
    format.compression = run_length ? "rle" : "uncompressed";
    format.layout = format.layout * 65599 + (descriptor << 24 | bits << 16 | packing);
  }
  read_industry_header(file, picture_offset, facts);
}

void check_cineon(FrameReader& file, FrameFacts& facts) {
  constexpr uint32_t kHeaderBytes = 1024;
  file.require(0, kHeaderBytes);
  Format& format = facts.format;
  format = {.width = file.u32(200),
            .height = file.u32(204),
            .channels = file.u8(193),
            .bits = file.u8(198),
            .compression = "uncompressed"};
  require_plausible(format.width, format.height);
  if (format.channels < 1 || format.channels > 8 || format.bits < 1 || format.bits > 64) {
    bad_header(fmt::format("claims {} channels of {} bits", format.channels, format.bits));
  }
  const uint32_t offset = file.u32(4);
  if (offset < kHeaderBytes) bad_header(fmt::format("claims that its picture starts at byte {}", offset));

  // 0 is back to back; then come cells of 8, 16 and 32 bits, each justified left or right.
  const uint32_t packing = file.u8(681) & 0x7f;
  const uint32_t cell_bits = packing == 0 || packing > 6 ? 0 : 8U << ((packing - 1) / 2);
  const bool pixel_interleaved = file.u8(680) == 0;
  format.layout = packing << 1 | (file.big_endian() ? 1 : 0);
  require_raster(file,
                 {.offset = offset,
                  .rows = uint64_t{format.height} * (pixel_interleaved ? 1 : format.channels),
                  .row_samples = uint64_t{format.width} * (pixel_interleaved ? format.channels : 1),
                  .row_padding = defined_or_zero(file.u32(684)),
                  .packing = {format.bits, cell_bits}},
                 defined_or_zero(file.u32(20)));
  if (offset >= 2048 && file.u32(12) != 0) facts.rate = plausible_rate(std::bit_cast<float>(file.u32(1072)));
}

}  // namespace fw::media
