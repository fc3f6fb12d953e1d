// What the fuzz targets share. Each defines fuzz(), and lets an Error end it, as an Error ends a job.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "storage/extent.h"
#include "transport/wire.h"

namespace fw {

class Input {
 public:
  explicit Input(ConstBytes bytes) : left_(bytes) {}

  bool empty() const { return left_.empty(); }

  // Fewer at the end.
  ConstBytes take(size_t most = SIZE_MAX) {
    const ConstBytes taken = left_.first(std::min(most, left_.size()));
    left_ = left_.subspan(taken.size());
    return taken;
  }

  uint8_t byte() { return empty() ? 0 : take(1)[0]; }

  template <typename Structure>
  Structure decode() {
    wire::Encoded<Structure> bytes{};
    std::ranges::copy(take(bytes.size()), bytes.begin());
    return wire::decode<Structure>(bytes.data());
  }

 private:
  ConstBytes left_;
};

inline void insist(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

void fuzz(Input& input);

}  // namespace fw

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    fw::Input input({data, size});
    fw::fuzz(input);
  } catch (const fw::Error& error) {
    fw::insist(error.kind() != fw::Kind::internal, "bad input is refused as bad input");
  }
  return 0;
}
