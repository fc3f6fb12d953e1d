// All that the manifests of one folder say about it.
#pragma once

#include <map>
#include <unordered_map>

#include "base/error.h"
#include "base/fd.h"
#include "media/mhl/manifest.h"
#include "media/names/ignore.h"

namespace fw::mhl {

// What a file should be.
struct Expected {
  std::string path;  // With slashes, even if the manifest had backslashes.
  bool is_folder = false;
  std::optional<uint64_t> size;
  Hashes hashes;  // The first of each algorithm that did not fail. Empty in a legacy record of size alone.
  bool only_failed = false;
  bool disputed = false;  // Two records that did not fail disagree, so no file can match both.
};

// All that is expected of one file, by every history that lists it.
using Expectations = std::vector<const Expected*>;

// Adds those that the expectations use and `algorithms` lacks.
std::vector<Algorithm> algorithms_of(const Expectations& all, std::vector<Algorithm> algorithms = {});

// Why a file fails one of them, or nothing. It compares the algorithms that both sides have.
std::optional<std::string> difference(const Expectations& all, uint64_t size, const Hashes& hashes);

// What reading a history may cost.
struct Allowance {
  uint64_t file_bytes = UINT64_MAX;  // Of all its manifests.
  uint64_t memory = UINT64_MAX;      // For what it keeps, and as much again for the manifest being read.
};

// The bytes are for each history, and the memory for all that a job has open at once.
inline constexpr Allowance kServiceAllowance{uint64_t{2} << 30, 512 << 20};

class History {
 public:
  // Reads the manifests that a chain names, from their open ascmhl folder. Throws mismatch if one is missing
  // or is not what the chain says.
  void add_generations(int history_folder, const std::vector<Link>& chain);

  // Reads a manifest that has no chain: a legacy one, or a packing list.
  void add_lone_manifest(int folder, const std::string& name);

  // The path is from the history's folder.
  Expectations find(const std::string& path) const;

  const std::unordered_map<std::string, Expected>& expected() const { return expected_; }
  const std::vector<Link>& generations() const { return generations_; }
  const std::vector<Link>& nested() const { return nested_; }
  const media::IgnoreList& ignored() const { return ignored_; }

  uint64_t memory_left() const { return left_.memory; }

  // Reading past the allowance throws unsupported.
  explicit History(Allowance allowance);
  History() : History(Allowance{}) {}

 private:
  void merge(Manifest manifest);
  void rename(const Record& record);
  void hold(uint64_t memory);

  Allowance left_;
  uint64_t manifest_memory_;
  std::unordered_map<std::string, Expected> expected_;
  std::vector<Link> generations_;
  std::vector<Link> nested_;
  media::IgnoreList ignored_;
};

bool is_manifest_name(std::string_view name);

// Empty if there is no chain. Throws mismatch if it is damaged.
std::vector<Link> read_chain(int history_folder);

// Through no link. Empty if it is not there or is no folder.
Fd open_subfolder(int folder, std::string_view name);

// The histories that enclose a place in a tree, outermost first.
class Enclosing {
 public:
  void enter(const std::string& folder, const History& history) { stack_.emplace_back(folder, &history); }
  void leave() { stack_.pop_back(); }

  // Paths are from the top of the tree.
  bool ignores(const std::string& path, bool is_folder) const;
  // What each history that knows the path expects, nearest first.
  Expectations find(const std::string& path) const;

 private:
  std::vector<std::pair<std::string, const History*>> stack_;
};

// The part of `path` below `folder`, which encloses it.
std::string path_below(const std::string& folder, const std::string& path);

}  // namespace fw::mhl
