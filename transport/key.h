// Pre-shared keys, and the secrets derived from them.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "storage/extent.h"

namespace fw {

using Secret = std::array<uint8_t, 32>;

// One step of HKDF-Expand: a secret for one purpose, which reveals nothing of its parent.
Secret derive(const Secret& parent, std::string_view purpose);

struct Key {
  static Key generate();

  // Takes "fwkey1-" and 64 hex digits, however an editor or a mail program has wrapped them.
  static std::optional<Key> parse(std::string_view text);
  std::string text() const;

  // What TLS sends in the clear to say which key is meant.
  std::string identity() const;

  Secret secret{};
};

}  // namespace fw
