// AES-256-GCM for parcels.
#pragma once

#include <memory>

#include "transport/key.h"
#include "transport/wire.h"

namespace fw {

class Gcm {
 public:
  // On x86-64 that is Intel's libipsec-mb, which is several times as fast as OpenSSL 3.0.
  static std::unique_ptr<Gcm> fastest(const Secret& key);
  static std::unique_ptr<Gcm> openssl(const Secret& key);
  virtual ~Gcm() = default;

  virtual wire::Tag seal(const wire::Nonce& nonce, ConstBytes associated, Bytes text) = 0;

  // `plain` may be `sealed` itself.
  [[nodiscard]] virtual bool open(const wire::Nonce& nonce, ConstBytes associated, ConstBytes sealed,
                                  uint8_t* plain, const wire::Tag& tag) = 0;
};

// The keys of one lane. Each serves an epoch of 65,536 parcels, about 64 GiB.
class LaneKeys {
 public:
  LaneKeys(const Secret& session, uint32_t lane, bool client_sends)
      : session_(session), lane_(lane), client_sends_(client_sends) {}

  Gcm& cipher(uint64_t sequence);
  wire::Nonce nonce(uint64_t sequence) const { return {lane_, sequence}; }

 private:
  Secret session_;
  uint32_t lane_;
  bool client_sends_;
  uint64_t epoch_ = 0;
  std::unique_ptr<Gcm> cipher_;
};

}  // namespace fw
