// The fixed structures of a lane. Every integer is big-endian. docs/protocol.md gives their meaning.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace fw::wire {

using Token = std::array<uint8_t, 16>;
using Tag = std::array<uint8_t, 16>;

// The first bytes of a TCP lane, and the private data of an RDMA connection.
struct Ticket {
  static constexpr size_t kBytes = 24;
  static constexpr uint32_t kMagic = 0x46574c4e;  // "FWLN", which no TLS record starts with.

  uint32_t magic = kMagic;
  uint16_t version = 1;
  uint16_t length = kBytes;
  Token token{};

  bool valid() const { return magic == kMagic && version == 1 && length == kBytes; }
  static constexpr void fields(auto& self, auto visit) {
    visit(self.magic, self.version, self.length, self.token);
  }
};

// The private data of an accepted RDMA connection. The name of the service's port follows it.
struct Welcome {
  static constexpr size_t kBytes = 16;

  uint32_t magic = Ticket::kMagic;
  uint32_t key = 0;  // Of a few bytes at `address` that the client reads, to learn that the path is alive.
  uint64_t address = 0;

  static constexpr void fields(auto& self, auto visit) { visit(self.magic, self.key, self.address); }
};

// All that the fabric tells a peer with no ticket: a service is here.
struct Presence {
  static constexpr size_t kBytes = 4;

  uint32_t magic = Ticket::kMagic;

  static constexpr void fields(auto& self, auto visit) { visit(self.magic); }
};

struct Notice {
  static constexpr size_t kBytes = 32;
  enum Type : uint32_t {
    hello = 1,   // iWARP needs the connecting side to speak first.
    ring = 2,    // There are `slot` slots of `length` bytes at `address`, under `key`.
    full = 3,    // `slot` holds parcel `sequence`, of `length` bytes.
    credit = 4,  // `slot` of the ring under `key` is free again after parcel `sequence`.
  };

  uint32_t type = 0;
  uint32_t slot = 0;
  uint32_t length = 0;
  uint32_t key = 0;
  uint64_t sequence = 0;
  uint64_t address = 0;

  static constexpr void fields(auto& self, auto visit) {
    visit(self.type, self.slot, self.length, self.key, self.sequence, self.address);
  }
};

// A parcel is its extents, each padded to a block, then one of these for each, then a Trailer.
struct Extent {
  static constexpr size_t kBytes = 28;

  uint32_t file = 0;
  uint32_t index = 0;
  uint32_t length = 0;
  std::array<uint8_t, 16> digest{};

  static constexpr void fields(auto& self, auto visit) {
    visit(self.file, self.index, self.length, self.digest);
  }
};

struct Trailer {
  static constexpr size_t kBytes = 24;
  static constexpr size_t kAuthenticatedBytes = 8;

  uint32_t payload_bytes = 0;
  uint32_t extents = 0;
  Tag tag{};

  static constexpr void fields(auto& self, auto visit) { visit(self.payload_bytes, self.extents, self.tag); }
};

struct Nonce {
  static constexpr size_t kBytes = 12;

  uint32_t lane = 0;
  uint64_t sequence = 0;

  static constexpr void fields(auto& self, auto visit) { visit(self.lane, self.sequence); }
};

namespace detail {

template <typename Integer>
constexpr void put(uint8_t*& at, Integer value) {
  for (size_t byte = sizeof value; byte-- > 0;) *at++ = static_cast<uint8_t>(value >> (8 * byte));
}

constexpr void put(uint8_t*& at, const Token& bytes) {
  for (const uint8_t byte : bytes) *at++ = byte;
}

template <typename Integer>
constexpr void take(const uint8_t*& at, Integer& value) {
  for (size_t byte = 0; byte < sizeof value; ++byte) value = static_cast<Integer>(value << 8 | *at++);
}

constexpr void take(const uint8_t*& at, Token& bytes) {
  for (uint8_t& byte : bytes) byte = *at++;
}

}  // namespace detail

template <typename Structure>
using Encoded = std::array<uint8_t, Structure::kBytes>;

template <typename Structure>
constexpr Encoded<Structure> encode(const Structure& value) {
  Encoded<Structure> bytes{};
  uint8_t* at = bytes.data();
  Structure::fields(value, [&](const auto&... field) { (detail::put(at, field), ...); });
  return bytes;
}

// Reads Structure::kBytes, each byte once.
template <typename Structure>
constexpr Structure decode(const uint8_t* at) {
  Structure value;
  Structure::fields(value, [&](auto&... field) { (detail::take(at, field), ...); });
  return value;
}

}  // namespace fw::wire
