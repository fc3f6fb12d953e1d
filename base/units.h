// Sizes and rates as people type them.
#pragma once

#include <cstdint>
#include <string_view>

namespace fw {

// "200M", "1.5 GB", "200MB/s" (decimal) or "512MiB". Throws usage for anything else, and for bits.
uint64_t parse_bytes(std::string_view text);

// The same, for a cap in bytes a second. 0 is no cap. Throws usage for one too low to be meant.
uint64_t parse_rate(std::string_view text);

}  // namespace fw
