#include "base/units.h"

#include <charconv>
#include <cmath>

#include "base/error.h"

namespace fw {
namespace {

constexpr double kMostBytes = 1e18;

// Data moves a mebibyte at a time, and rsync's users type kilobytes with no unit.
constexpr uint64_t kLowestRate = 100'000;

}  // namespace

uint64_t parse_bytes(std::string_view text) {
  std::string packed(text);
  std::erase(packed, ' ');
  double number = -1;
  const char* end =
      std::from_chars(packed.data(), packed.data() + packed.size(), number, std::chars_format::fixed).ptr;
  std::string_view unit = end;
  const auto take = [&](std::string_view suffix) {
    const bool found = unit.ends_with(suffix);
    if (found) unit.remove_suffix(suffix.size());
    return found;
  };
  take("/s");
  if (take("b") || take("bit") || take("bps"))
    fail(Kind::usage, "'{}' looks like bits; give bytes, such as 125M for 1 Gbit/s", text);
  take("B");
  const double base = unit.size() == 2 && take("i") ? 1024 : 1000;
  const size_t power =
      unit.empty() ? 0 : std::string_view(" KMGT").find(static_cast<char>(std::toupper(uint8_t(unit[0]))));
  const double bytes = number * std::pow(base, power);
  if (unit.size() > 1 || power == std::string_view::npos || !(bytes >= 0 && bytes <= kMostBytes) ||
      (bytes > 0 && bytes < 1)) {
    fail(Kind::usage, "'{}' is not a number of bytes; write it like 200M or 1.5G", text);
  }
  return std::llround(bytes);
}

uint64_t parse_rate(std::string_view text) {
  const uint64_t rate = parse_bytes(text);
  if (rate != 0 && rate < kLowestRate)
    fail(Kind::usage, "'{}' is below the lowest rate, 100K bytes a second; write it like 200M", text);
  return rate;
}

}  // namespace fw
