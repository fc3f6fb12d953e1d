// The hashes that manifests hold. Each covers a whole file in order.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "storage/extent.h"

namespace fw::mhl {

// In the schema's order. Only legacy manifests have xxh32.
enum class Algorithm : uint8_t { c4, md5, sha1, xxh128, xxh3, xxh64, xxh32 };

std::string_view name_of(Algorithm algorithm);
// Of those that ASC MHL has.
std::optional<Algorithm> algorithm_named(std::string_view name);

struct Hash {
  Algorithm algorithm = Algorithm::xxh64;
  std::string text;  // As a manifest has it: lower-case hex, or a C4 id.

  // Takes hex in either case, and without its leading zeros. Nothing if the text is no such hash.
  static std::optional<Hash> parse(Algorithm algorithm, std::string_view text);
  std::string bytes() const;
  bool operator==(const Hash&) const = default;
};

using Hashes = std::vector<Hash>;

const Hash* find_hash(const Hashes& hashes, Algorithm algorithm);

class Hasher {
 public:
  explicit Hasher(const std::vector<Algorithm>& algorithms);
  Hasher(Hasher&&) noexcept;
  ~Hasher();

  void add(ConstBytes bytes);
  void add(std::string_view text);
  // Reads and adds part of a file. Throws unreadable or interrupted.
  void add(int fd, uint64_t from, uint64_t to, const std::stop_token& stop);
  Hashes finish();

 private:
  class State;
  std::vector<State> states_;
};

Hash hash_text(Algorithm algorithm, std::string_view text);

struct FolderHash {
  Hash content;
  Hash structure;
};

// A folder's hashes, from those of its children.
class FolderHasher {
 public:
  explicit FolderHasher(Algorithm algorithm) : algorithm_(algorithm) {}
  // A file's content and structure are both its hash.
  void add(std::string_view name, const FolderHash& child);
  FolderHash finish();

 private:
  Algorithm algorithm_;
  std::vector<std::string> contents_;
  std::vector<std::string> structures_;
};

}  // namespace fw::mhl
