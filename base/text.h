// Bytes and numbers as people read them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fw {

// Valid UTF-8 from any bytes, losslessly: a backslash is doubled and a stray byte becomes \xNN. For JSON.
std::string lossless_utf8(std::string_view bytes);

// The same, with control characters escaped too, so that the text is one inert line in a terminal or a log.
std::string printable(std::string_view bytes);

std::string to_hex(std::span<const uint8_t> bytes);

// Decimal units, as drive and link makers use: "35.4 MB".
std::string format_bytes(double bytes);
std::string format_duration(double seconds);

// "1 file", "2 files".
std::string count_of(uint64_t count, std::string_view noun);

// In a format of strftime's.
std::string format_utc(int64_t seconds, const char* format);

// Rows of equal length, as lines with their columns aligned. Cells may hold any bytes.
std::string format_table(std::vector<std::vector<std::string>> rows);

// The parts between separators, less the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators);

}  // namespace fw
