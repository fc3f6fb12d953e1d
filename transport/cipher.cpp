#include "transport/cipher.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#ifdef __x86_64__
#include <intel-ipsec-mb.h>
#endif

#include "base/error.h"
#include "base/fd.h"

namespace fw {
namespace {

constexpr uint64_t kEpochParcels = 1 << 16;

class OpensslGcm final : public Gcm {
 public:
  explicit OpensslGcm(const Secret& key) : context_(EVP_CIPHER_CTX_new()) {
    expect(context_ &&
           EVP_CipherInit_ex(context_.get(), EVP_aes_256_gcm(), nullptr, key.data(), nullptr, 1) == 1);
  }

  wire::Tag seal(const wire::Nonce& nonce, ConstBytes associated, Bytes text) override {
    wire::Tag tag{};
    run(true, nonce, associated, text, text.data());
    expect(finish() &&
           EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_GET_TAG, sizeof tag, tag.data()) == 1);
    return tag;
  }

  bool open(const wire::Nonce& nonce, ConstBytes associated, ConstBytes sealed, uint8_t* plain,
            const wire::Tag& tag) override {
    wire::Tag expected = tag;
    run(false, nonce, associated, sealed, plain);
    expect(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_SET_TAG, sizeof expected, expected.data()) == 1);
    return finish();
  }

 private:
  static void expect(bool worked) {
    if (!worked) fail(Kind::internal, "OpenSSL cannot run AES-256-GCM");
  }

  void run(bool sealing, const wire::Nonce& nonce, ConstBytes associated, ConstBytes in, uint8_t* out) {
    int length = 0;
    EVP_CIPHER_CTX* context = context_.get();
    expect(EVP_CipherInit_ex(context, nullptr, nullptr, nullptr, wire::encode(nonce).data(),
                             sealing ? 1 : 0) == 1 &&
           EVP_CipherUpdate(context, nullptr, &length, associated.data(),
                            static_cast<int>(associated.size())) == 1 &&
           EVP_CipherUpdate(context, out, &length, in.data(), static_cast<int>(in.size())) == 1);
  }

  bool finish() {
    int length = 0;
    wire::Tag nothing{};
    return EVP_CipherFinal_ex(context_.get(), nothing.data(), &length) == 1;
  }

  Handle<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> context_;
};

#ifdef __x86_64__

// GCM takes only function pointers from the manager, so threads can share it.
IMB_MGR* ipsec_manager() {
  static const auto manager = [] {
    Handle<IMB_MGR, free_mb_mgr> made(alloc_mb_mgr(0));
    IMB_ARCH architecture = IMB_ARCH_NONE;
    if (made) init_mb_mgr_auto(made.get(), &architecture);
    // The error says that its self-test failed on this processor.
    if (architecture < IMB_ARCH_SSE || imb_get_errno(made.get()) != 0) made.reset();
    return made;
  }();
  return manager.get();
}

// The library's key schedule grew from 1,024 bytes to 1,280 in version 1.4, under the same soname.
struct alignas(64) KeySchedule : gcm_key_data {
  std::array<uint8_t, 1024> room_to_grow;
};

class IpsecGcm final : public Gcm {
 public:
  explicit IpsecGcm(const Secret& key) { IMB_AES256_GCM_PRE(manager_, key.data(), &key_); }
  ~IpsecGcm() override { OPENSSL_cleanse(&key_, sizeof key_); }

  wire::Tag seal(const wire::Nonce& nonce, ConstBytes associated, Bytes text) override {
    wire::Tag tag{};
    IMB_AES256_GCM_ENC(manager_, &key_, &context_, text.data(), text.data(), text.size(),
                       wire::encode(nonce).data(), associated.data(), associated.size(), tag.data(),
                       sizeof tag);
    return tag;
  }

  bool open(const wire::Nonce& nonce, ConstBytes associated, ConstBytes sealed, uint8_t* plain,
            const wire::Tag& tag) override {
    wire::Tag computed{};
    IMB_AES256_GCM_DEC(manager_, &key_, &context_, plain, sealed.data(), sealed.size(),
                       wire::encode(nonce).data(), associated.data(), associated.size(), computed.data(),
                       sizeof computed);
    return CRYPTO_memcmp(computed.data(), tag.data(), sizeof tag) == 0;
  }

 private:
  KeySchedule key_{};
  gcm_context_data context_{};
  IMB_MGR* manager_ = ipsec_manager();
};

#endif

}  // namespace

std::unique_ptr<Gcm> Gcm::fastest(const Secret& key) {
#ifdef __x86_64__
  if (ipsec_manager() != nullptr) return std::make_unique<IpsecGcm>(key);
#endif
  return openssl(key);
}

std::unique_ptr<Gcm> Gcm::openssl(const Secret& key) {
  return std::make_unique<OpensslGcm>(key);
}

Gcm& LaneKeys::cipher(uint64_t sequence) {
  if (!cipher_ || sequence / kEpochParcels != epoch_) {
    epoch_ = sequence / kEpochParcels;
    const char* sender = client_sends_ ? "client" : "service";
    cipher_ = Gcm::fastest(derive(session_, fmt::format("lane {} from {} epoch {}", lane_, sender, epoch_)));
  }
  return *cipher_;
}

}  // namespace fw
