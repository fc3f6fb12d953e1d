// The lane structures against bytes written out by hand. It needs nothing but wire.h, so that it also builds
// for 32-bit big-endian hosts, where two little-endian peers could not hide a mistake.
#include <cstdio>
#include <string>

#include "transport/wire.h"

namespace {

using namespace fw::wire;

constexpr Token kSixteen{0xa0, 0xa1, 0xa2, 0xa3, 0xa4, 0xa5, 0xa6, 0xa7,
                         0xa8, 0xa9, 0xaa, 0xab, 0xac, 0xad, 0xae, 0xaf};

template <typename Structure>
bool matches(const char* name, const Structure& value, std::string hex) {
  std::erase(hex, ' ');
  Encoded<Structure> golden{};
  for (size_t at = 0; at < golden.size(); ++at) golden[at] = std::stoi(hex.substr(2 * at, 2), nullptr, 16);
  const bool good = hex.size() == 2 * golden.size() && encode(value) == golden &&
                    encode(decode<Structure>(golden.data())) == golden;
  std::printf("%s %s\n", good ? "ok" : "WRONG", name);
  return good;
}

}  // namespace

int main() {
  bool good =
      matches("ticket", Ticket{.token = kSixteen}, "46574c4e 0001 0018 a0a1a2a3a4a5a6a7a8a9aaabacadaeaf");
  good &= matches("notice",
                  Notice{Notice::ring, 0x10, 0x102000, 0xdeadbeef, 0x0102030405060708, 0xf1f2f3f4f5f6f7f8},
                  "00000002 00000010 00102000 deadbeef 0102030405060708 f1f2f3f4f5f6f7f8");
  good &= matches("extent", Extent{0x01020304, 0x85060708, 0x100000, kSixteen},
                  "01020304 85060708 00100000 a0a1a2a3a4a5a6a7a8a9aaabacadaeaf");
  good &= matches("trailer", Trailer{0xff000, 0x100, kSixteen},
                  "000ff000 00000100 a0a1a2a3a4a5a6a7a8a9aaabacadaeaf");
  good &= matches("welcome", Welcome{.key = 0xdeadbeef, .address = 0xf1f2f3f4f5f6f7f8},
                  "46574c4e deadbeef f1f2f3f4f5f6f7f8");
  good &= matches("presence", Presence{}, "46574c4e");
  good &= matches("nonce", Nonce{7, 0x8102030405060708}, "00000007 8102030405060708");
  return good ? 0 : 1;
}
