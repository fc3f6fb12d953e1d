// Bytes that nobody can guess.
#pragma once

#include <cstdint>
#include <span>

namespace fw {

void fill_random(std::span<uint8_t> bytes);

}  // namespace fw
