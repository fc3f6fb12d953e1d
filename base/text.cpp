#include "base/text.h"

#include <fmt/format.h>
#include <openssl/asn1.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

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

std::string format_utc(int64_t seconds, const char* format) {
  // The years 1000 to 9999, which have four digits.
  const time_t time = std::clamp<int64_t>(seconds, -30'610'224'000, 253'402'300'799);
  tm parts{};
  std::array<char, 64> text{};
  return {text.data(), strftime(text.data(), text.size(), format, gmtime_r(&time, &parts))};
}

std::string format_table(std::vector<std::vector<std::string>> rows) {
  std::vector<size_t> widths(rows.at(0).size());
  for (std::vector<std::string>& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column) {
      row.at(column) = printable(row.at(column));
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t column = 0; column + 1 < widths.size(); ++column)
      text += fmt::format("{:{}}  ", row[column], widths[column]);
    text += row.back() + '\n';
  }
  return text;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t begin = 0; (begin = text.find_first_not_of(separators, begin)) != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_of(separators, begin), text.size());
    parts.emplace_back(text.substr(begin, end - begin));
    begin = end;
  }
  return parts;
}

}  // namespace fw
