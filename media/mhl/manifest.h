// The files of a history: ASC MHL v2 manifests and their chain, and legacy v1 manifests.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "media/mhl/hash.h"

namespace fw::mhl {

inline constexpr std::string_view kHistoryFolder = "ascmhl";
inline constexpr std::string_view kChainName = "ascmhl_chain.xml";

enum class Action : uint8_t { original, verified, failed };

struct Record {
  std::string path;
  std::string previous_path;  // If it was renamed.
  bool is_folder = false;
  std::optional<uint64_t> size;
  int64_t mtime = 0;                      // Written, never read.
  Hashes hashes;                          // Of a file.
  Action action = Action::original;       // Failed if any of its hashes did.
  std::optional<FolderHash> folder_hash;  // Written, never read.
};

// A manifest, by its path and its C4 id.
struct Link {
  std::string path;
  Hash c4;
  bool operator==(const Link&) const = default;
};

struct Manifest {
  std::vector<Record> records;
  std::vector<std::string> ignored;
  std::vector<Link> links;              // A chain's generations, or a manifest's nested histories.
  std::optional<FolderHash> root_hash;  // Written, never read.
};

// Gives the next piece of a file, which is empty at its end.
using ReadMore = std::function<std::string_view()>;

// Reads any of the three kinds of file in constant memory, beyond the result. Throws mismatch for what is not
// well formed, is nested absurdly, or names a path outside its folder, and unsupported if the result would
// take more than about `most_memory` bytes.
Manifest read_manifest(const ReadMore& more, uint64_t most_memory);

// Whether the reader gives this name back, if it starts a path. `..\x` and `C:\x` are paths to Windows.
bool reads_back(std::string_view name);

// About what each takes in memory, with the allocator's share.
inline constexpr uint64_t kHashMemory = 96;
inline uint64_t pattern_memory(std::string_view pattern) {
  return 256 + 32 * pattern.size();
}

std::string write_manifest(const Manifest& manifest, int64_t now);
std::string write_chain(const std::vector<Link>& generations);

}  // namespace fw::mhl
