#include "base/text.h"

#include <fmt/format.h>
#include <openssl/asn1.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace fw {
namespace {

// C0 and C1 controls, and the marks that reorder or break a line.
bool is_control(unsigned long code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string escape(std::string_view bytes, bool controls_too) {
  std::string text;
  while (!bytes.empty()) {
    const auto* next = reinterpret_cast<const unsigned char*>(bytes.data());
    unsigned long code = 0;
    int length = UTF8_getc(next, static_cast<int>(std::min<size_t>(bytes.size(), 4)), &code);
    if (length <= 0 || code > 0x10ffff || (controls_too && is_control(code))) {
      length = 1;
      text += fmt::format("\\x{:02x}", *next);
    } else {
      if (code == '\\') text += '\\';
      text += bytes.substr(0, length);
    }
    bytes.remove_prefix(length);
  }
  return text;
}

}  // namespace

std::string lossless_utf8(std::string_view bytes) {
  return escape(bytes, false);
}

std::string printable(std::string_view bytes) {
  return escape(bytes, true);
}

std::string to_hex(std::span<const uint8_t> bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

std::string format_bytes(double bytes) {
  static constexpr std::array kUnits{"B", "kB", "MB", "GB", "TB", "PB"};
  size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  const int decimals = unit == 0 || bytes >= 99.95 ? 0 : bytes >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", bytes, decimals, kUnits[unit]);
}

std::string format_duration(double seconds) {
  if (seconds < 59.5) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 2 : 0);
  const auto whole = static_cast<uint64_t>(std::lround(std::min(seconds, 1e9)));
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

std::string count_of(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace fw
