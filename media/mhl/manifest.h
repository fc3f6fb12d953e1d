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
// well formed, is nested absurdly, or names a path outside its folder.
Manifest read_manifest(const ReadMore& more);
Manifest read_manifest(std::string_view text);

std::string write_manifest(const Manifest& manifest, int64_t now);
std::string write_chain(const std::vector<Link>& generations);

}  // namespace fw::mhl
