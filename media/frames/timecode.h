// SMPTE timecode, as DPX and EXR headers hold it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace fw::media {

// How frames are counted within a second.
struct Counting {
  int base = 24;
  bool drop = false;    // NTSC drop-frame.
  bool paired = false;  // Two frames share each number, as in SMPTE 12M above 30 fps.
};

class Timecode {
 public:
  // Hours, minutes, seconds and frames as BCD bytes, highest first. Nothing if they are no time of day.
  static std::optional<Timecode> from_bcd(uint32_t bcd);

  // Whether this comes `frames` after `earlier`. The day wraps at midnight.
  bool follows(Timecode earlier, int64_t frames, Counting counting) const;
  std::string text(Counting counting) const;

  bool is_zero() const { return bcd_ == 0; }
  bool has_drop_flag() const { return (bcd_ & 0x40) != 0; }
  bool operator==(const Timecode&) const = default;

 private:
  explicit Timecode(uint32_t bcd) : bcd_(bcd) {}
  int field(int shift, uint32_t mask) const;
  int hours() const { return field(24, 0x3f); }
  int minutes() const { return field(16, 0x7f); }
  int seconds() const { return field(8, 0x7f); }
  // Above 30 fps the drop-frame flag's bit is needed for the tens.
  int frames(Counting counting) const { return field(0, counting.base > 30 ? 0x7f : 0x3f); }
  int64_t frames_since_midnight(Counting counting) const;

  uint32_t bcd_;
};

}  // namespace fw::media
