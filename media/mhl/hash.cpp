#include "media/mhl/hash.h"

#include <openssl/evp.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "storage/read_range.h"

namespace fw::mhl {
namespace {

struct AlgorithmRow {
  std::string_view name;
  size_t bytes;
};

constexpr auto kAlgorithms = std::to_array<AlgorithmRow>(
    {{"c4", 64}, {"md5", 16}, {"sha1", 20}, {"xxh128", 16}, {"xxh3", 8}, {"xxh64", 8}, {"xxh32", 4}});

const AlgorithmRow& row_of(Algorithm algorithm) {
  return kAlgorithms.at(static_cast<size_t>(algorithm));
}

// A C4 id is SHA-512 as one number in base 58.
constexpr std::string_view kBase58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
constexpr size_t kC4Digits = 88;
constexpr std::string_view kHex = "0123456789abcdef";

// Digits are highest first.
std::vector<uint8_t> change_base(ConstBytes digits, size_t from, size_t to, size_t length) {
  std::vector<uint8_t> result(length);
  for (size_t carry : digits) {
    for (auto digit = result.rbegin(); digit != result.rend(); ++digit) {
      carry += *digit * from;
      *digit = carry % to;
      carry /= to;
    }
  }
  return result;
}

Hash hash_from(Algorithm algorithm, ConstBytes bytes) {
  if (algorithm != Algorithm::c4) return {algorithm, to_hex(bytes)};
  std::string id = "c4";
  for (const uint8_t digit : change_base(bytes, 256, kBase58.size(), kC4Digits)) id += kBase58[digit];
  return {algorithm, id};
}

template <typename Canonical, typename Value>
Hash hash_from(Algorithm algorithm, void (*canonicalise)(Canonical*, Value), Value value) {
  Canonical canonical;
  canonicalise(&canonical, value);
  return hash_from(algorithm, canonical.digest);
}

}  // namespace

std::string_view name_of(Algorithm algorithm) {
  return row_of(algorithm).name;
}

std::optional<Algorithm> algorithm_named(std::string_view name) {
  for (size_t index = 0; index < static_cast<size_t>(Algorithm::xxh32); ++index) {
    if (kAlgorithms[index].name == name) return static_cast<Algorithm>(index);
  }
  return std::nullopt;
}

std::optional<Hash> Hash::parse(Algorithm algorithm, std::string_view text) {
  Hash hash{algorithm, std::string(text)};
  if (algorithm == Algorithm::c4) {
    const bool valid = text.size() == kC4Digits + 2 && text.starts_with("c4") &&
                       text.find_first_not_of(kBase58) == std::string_view::npos;
    return valid ? std::optional(hash) : std::nullopt;
  }
  for (char& digit : hash.text) digit = static_cast<char>(std::tolower(static_cast<uint8_t>(digit)));
  const size_t digits = 2 * row_of(algorithm).bytes;
  if (text.empty() || text.size() > digits || hash.text.find_first_not_of(kHex) != std::string::npos) {
    return std::nullopt;
  }
  hash.text.insert(0, digits - text.size(), '0');
  return hash;
}

std::string Hash::bytes() const {
  const bool is_c4 = algorithm == Algorithm::c4;
  const std::string_view alphabet = is_c4 ? kBase58 : kHex;
  std::vector<uint8_t> digits;
  for (const char digit : std::string_view(text).substr(is_c4 ? 2 : 0))
    digits.push_back(alphabet.find(digit));
  const std::vector<uint8_t> raw = change_base(digits, alphabet.size(), 256, row_of(algorithm).bytes);
  return {raw.begin(), raw.end()};
}

const Hash* find_hash(const Hashes& hashes, Algorithm algorithm) {
  const auto found = std::find_if(hashes.begin(), hashes.end(),
                                  [&](const Hash& hash) { return hash.algorithm == algorithm; });
  return found == hashes.end() ? nullptr : &*found;
}

// One algorithm's running state. Exactly one of the handles is set.
class Hasher::State {
 public:
  explicit State(Algorithm algorithm) : algorithm_(algorithm) {
    bool started = false;
    if (algorithm == Algorithm::xxh32) {
      xxh32_.reset(XXH32_createState());
      started = xxh32_ && XXH32_reset(xxh32_.get(), 0) == XXH_OK;
    } else if (algorithm == Algorithm::xxh64) {
      xxh64_.reset(XXH64_createState());
      started = xxh64_ && XXH64_reset(xxh64_.get(), 0) == XXH_OK;
    } else if (algorithm == Algorithm::xxh3 || algorithm == Algorithm::xxh128) {
      xxh3_.reset(XXH3_createState());
      started = xxh3_ && XXH3_64bits_reset(xxh3_.get()) == XXH_OK;  // Both widths run the same state.
    } else {
      const EVP_MD* digest = algorithm == Algorithm::md5    ? EVP_md5()
                             : algorithm == Algorithm::sha1 ? EVP_sha1()
                                                            : EVP_sha512();
      openssl_.reset(EVP_MD_CTX_new());
      started = openssl_ && EVP_DigestInit_ex(openssl_.get(), digest, nullptr) == 1;
    }
    require(started);
  }

  void add(ConstBytes bytes) {
    if (xxh32_) XXH32_update(xxh32_.get(), bytes.data(), bytes.size());
    if (xxh64_) XXH64_update(xxh64_.get(), bytes.data(), bytes.size());
    if (xxh3_) XXH3_64bits_update(xxh3_.get(), bytes.data(), bytes.size());
    if (openssl_) require(EVP_DigestUpdate(openssl_.get(), bytes.data(), bytes.size()) == 1);
  }

  Hash finish() {
    switch (algorithm_) {
      case Algorithm::xxh32:
        return hash_from(algorithm_, XXH32_canonicalFromHash, XXH32_digest(xxh32_.get()));
      case Algorithm::xxh64:
        return hash_from(algorithm_, XXH64_canonicalFromHash, XXH64_digest(xxh64_.get()));
      case Algorithm::xxh3:
        return hash_from(algorithm_, XXH64_canonicalFromHash, XXH3_64bits_digest(xxh3_.get()));
      case Algorithm::xxh128:
        return hash_from(algorithm_, XXH128_canonicalFromHash, XXH3_128bits_digest(xxh3_.get()));
      default:
        std::vector<uint8_t> raw(row_of(algorithm_).bytes);
        require(EVP_DigestFinal_ex(openssl_.get(), raw.data(), nullptr) == 1);
        return hash_from(algorithm_, raw);
    }
  }

 private:
  void require(bool done) const {
    if (!done)
      fail(Kind::unsupported, "this host cannot compute {}; choose another hash", name_of(algorithm_));
  }

  Algorithm algorithm_;
  Handle<XXH32_state_t, XXH32_freeState> xxh32_;
  Handle<XXH64_state_t, XXH64_freeState> xxh64_;
  Handle<XXH3_state_t, XXH3_freeState> xxh3_;
  Handle<EVP_MD_CTX, EVP_MD_CTX_free> openssl_;
};

Hasher::Hasher(const std::vector<Algorithm>& algorithms) : states_(algorithms.begin(), algorithms.end()) {}
Hasher::Hasher(Hasher&&) noexcept = default;
Hasher::~Hasher() = default;

void Hasher::add(ConstBytes bytes) {
  for (State& state : states_) state.add(bytes);
}

void Hasher::add(std::string_view text) {
  add(ConstBytes(reinterpret_cast<const uint8_t*>(text.data()), text.size()));
}

void Hasher::add(int fd, uint64_t from, uint64_t to, const std::stop_token& stop) {
  read_range(fd, from, to, stop, [this](uint64_t, ConstBytes bytes) { add(bytes); });
}

Hashes Hasher::finish() {
  Hashes hashes;
  for (State& state : states_) hashes.push_back(state.finish());
  return hashes;
}

Hash hash_text(Algorithm algorithm, std::string_view text) {
  Hasher hasher({algorithm});
  hasher.add(text);
  return hasher.finish()[0];
}

void FolderHasher::add(std::string_view name, const FolderHash& child) {
  contents_.push_back(child.content.bytes());
  structures_.push_back(hash_text(algorithm_, std::string(name) + child.structure.bytes()).bytes());
}

FolderHash FolderHasher::finish() {
  const auto hash_sorted = [&](std::vector<std::string>& digests) {
    std::sort(digests.begin(), digests.end());
    Hasher hasher({algorithm_});
    for (const std::string& digest : digests) hasher.add(digest);
    return hasher.finish()[0];
  };
  return {hash_sorted(contents_), hash_sorted(structures_)};
}

}  // namespace fw::mhl
