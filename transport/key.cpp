#include "transport/key.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"

namespace fw {
namespace {

constexpr std::string_view kKeyPrefix = "fwkey1-";

}  // namespace

Secret derive(const Secret& parent, std::string_view purpose) {
  const std::string info = std::string(purpose) + '\1';
  Secret child{};
  const auto* data = reinterpret_cast<const uint8_t*>(info.data());
  if (HMAC(EVP_sha256(), parent.data(), sizeof parent, data, info.size(), child.data(), nullptr) == nullptr) {
    fail(Kind::internal, "OpenSSL has no HMAC-SHA256");
  }
  return child;
}

Key Key::generate() {
  Key key;
  fill_random(key.secret);
  return key;
}

std::optional<Key> Key::parse(std::string_view text) {
  // A key is visible ASCII, so this drops line ends, a byte order mark and the zeros of UTF-16.
  std::string visible(text);
  std::erase_if(visible, [](unsigned char byte) { return byte <= ' ' || byte > '~'; });
  Key key;
  size_t length = 0;
  const bool valid =
      visible.starts_with(kKeyPrefix) && OPENSSL_hexstr2buf_ex(key.secret.data(), sizeof key.secret, &length,
                                                               &visible[kKeyPrefix.size()], '\0') == 1;
  return valid && length == sizeof key.secret ? std::optional(key) : std::nullopt;
}

std::string Key::text() const {
  return std::string(kKeyPrefix) + to_hex(secret);
}

std::string Key::identity() const {
  return to_hex(derive(secret, "framewire key identity")).substr(0, 32);
}

}  // namespace fw
