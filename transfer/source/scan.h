// Turns the sources that the user named into the list of all that is to be sent.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "base/error.h"
#include "media/names/selection.h"
#include "storage/shared_reads.h"
#include "storage/source_root.h"

namespace fw {

// The list is held in memory, at about 150 bytes an entry.
inline constexpr size_t kMostEntries = 50'000'000;

struct SourceFolder {
  std::string local;
  std::string remote;  // From the destination folder.
  bool whole = false;  // All that it holds was asked for, and not just some names.
};

struct SourceEntry {
  std::string name;
  uint32_t folder = 0;
  FileState state;  // Of a regular file, a folder or a link.
};

// Files written since a job began to watch them are too new for the ledger to trust. That job saw them
// settle, so it enters them under identities of its own, which no other job will offer.
struct Watch {
  int64_t since = 0;
  Digest salt{};
};

struct SourceTree {
  std::string local_path(uint32_t id) const;
  std::string remote_path(uint32_t id) const;

  // What the receiver's ledger knows a file by.
  Digest identity(uint32_t id) const;
  bool is_watched(uint32_t id) const { return watch && entries[id].state.ctime.seconds >= watch->since; }

  SourceRoot root;  // Local paths are opened only through this.
  std::vector<SourceFolder> folders;
  std::deque<SourceEntry> entries;  // Depth first, in the order of sending. An entry's id is its place here.
  std::map<uint32_t, std::string> link_targets;
  std::vector<media::Clip> clips;  // A frame's `file` is its entry's id.
  std::set<std::string> roots;    // The remote folders that the sources become, or land in if they are files.
  std::vector<Problem> problems;  // What could not be listed.
  uint64_t failed_files = 0;      // How many of those are regular files.
  uint64_t files = 0;
  uint64_t bytes = 0;
  SharedReads* shared_reads = nullptr;  // If other jobs send it to other receivers.
  std::optional<Watch> watch;
  std::vector<Problem> unmatched;  // Patterns with no frame yet, if frames are still arriving.
};

struct ScanOptions {
  bool follow_links = false;
  bool only_looking = false;    // Nothing will be sent, so names may clash and ranges may lack frames.
  bool still_arriving = false;  // Ranges may lack frames, and patterns may match nothing.
  media::Selection selection;
  SourceRoot root;
  SharedReads* shared_reads = nullptr;

  // Saves asking the file system about a path whose state the caller has. Called from several threads.
  std::function<const FileState*(const std::string& path)> known;
};

// A source is a file, a folder or a sequence pattern. Throws refused if one is missing or unreadable, if a
// range lacks frames, or if two sources have one target.
SourceTree scan(const std::vector<std::string>& sources, const ScanOptions& options,
                const std::stop_token& stop);

}  // namespace fw
