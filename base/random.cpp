#include "base/random.h"

#include <openssl/rand.h>

#include "base/error.h"

namespace fw {

void fill_random(std::span<uint8_t> bytes) {
  if (RAND_bytes(bytes.data(), static_cast<int>(bytes.size())) != 1)
    fail(Kind::internal, "no random numbers");
}

}  // namespace fw
