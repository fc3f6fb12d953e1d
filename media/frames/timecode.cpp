#include "media/frames/timecode.h"

#include <fmt/core.h>

#include <cstdlib>

namespace fw::media {
namespace {

// Drop-frame counting skips the first numbers of each minute but every tenth.
int64_t frames_in_minutes(int64_t minutes, Counting counting) {
  return minutes * 60 * counting.base - (counting.drop ? counting.base / 15 * (minutes - minutes / 10) : 0);
}

}  // namespace

std::optional<Timecode> Timecode::from_bcd(uint32_t bcd) {
  for (const int shift : {0, 8, 16, 24}) {
    if (((bcd >> shift) & 0xf) > 9) return std::nullopt;
  }
  const Timecode timecode(bcd);
  if (timecode.hours() > 23 || timecode.minutes() > 59 || timecode.seconds() > 59) return std::nullopt;
  return timecode;
}

int Timecode::field(int shift, uint32_t mask) const {
  const uint32_t byte = (bcd_ >> shift) & mask;
  return static_cast<int>((byte >> 4) * 10 + (byte & 0xf));
}

int64_t Timecode::frames_since_midnight(Counting counting) const {
  return frames_in_minutes(hours() * 60 + minutes(), counting) + seconds() * counting.base + frames(counting);
}

bool Timecode::follows(Timecode earlier, int64_t count, Counting counting) const {
  if (frames(counting) >= counting.base || earlier.frames(counting) >= counting.base) return false;
  const int64_t day = frames_in_minutes(int64_t{24} * 60, counting);
  const int64_t passed =
      (frames_since_midnight(counting) - earlier.frames_since_midnight(counting) + day) % day;
  return counting.paired ? std::abs(2 * passed - count) <= 1 : passed == count % day;
}

std::string Timecode::text(Counting counting) const {
  return fmt::format("{:02}:{:02}:{:02}{}{:02}", hours(), minutes(), seconds(), counting.drop ? ';' : ':',
                     frames(counting));
}

}  // namespace fw::media
