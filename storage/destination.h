// The folder that a job writes into. Every path is resolved by the kernel beneath the root, through no links.
#pragma once

#include <map>
#include <set>

#include "storage/folder.h"

namespace fw {

inline constexpr size_t kMostNameBytes = 255;
inline constexpr size_t kMostPathBytes = 4095;

// One component: not empty, "." or "..", with no slash or NUL, and not reserved for work in progress.
bool is_plain_name(std::string_view name);

// Plain names joined by single slashes, or nothing.
bool is_plain_path(std::string_view path);

std::string join_path(std::string_view folder, std::string_view name);
std::pair<std::string, std::string> split_path(std::string_view path);

// Whether a link in `folder` stays inside the tree whatever other links it passes through: it is relative,
// and climbs only at its start and no higher than the tree's top.
bool link_stays_inside(std::string_view folder, std::string_view target);

// What a volume sets in place of the source's group and modes.
struct Ownership {
  std::optional<gid_t> group;
  std::optional<uint32_t> file_mode;
  std::optional<uint32_t> folder_mode;
};

// Paths are plain, and relative to `base`. Any thread may call flush_parents(); the rest belongs to one.
class Destination {
 public:
  // Nothing is made until make() is called.
  Destination(Fd root, std::string root_path, std::string base, const Ownership& ownership);

  Attributes file_attributes(uint32_t mode, Timestamp mtime) const;
  uint64_t free_bytes();
  const std::string& base() const { return base_; }
  std::string whole_path(const std::string& path) const {
    return join_path(root_path_, join_path(base_, path));
  }

  // Empty if it does not exist.
  std::shared_ptr<Folder> find(const std::string& path);

  // Opens a folder, making it and its parents if they are missing.
  std::shared_ptr<Folder> make(const std::string& path);

  // The same for a folder that the source has. It gets its mode and mtime in finish().
  std::shared_ptr<Folder> mirror(const std::string& path, uint32_t mode, Timestamp mtime);

  // Flushes the names of the folders opened so far.
  void flush_parents(WorkPool& pool);

  // Clears abandoned work, gives folders their attributes and flushes them. Returns an errno if some
  // attribute was refused. `job_files` bounds how large a folder is worth searching.
  // If the folders are `shared` with other shards they stay writable, and nothing is cleared: a killed shard
  // resumes from its hidden files, and a live one's locks may not show on this host.
  int finish(uint64_t job_files, bool shared, WorkPool& pool);

 private:
  struct Visit {
    bool fresh = false;
    FileState state;
    std::optional<Attributes> attributes;
  };

  std::shared_ptr<Folder> open(const std::string& rooted, bool fresh);
  std::shared_ptr<Folder> visit(const std::string& rooted, uint32_t mode);
  bool create(const std::string& rooted, uint32_t mode);
  void flush_each(const std::vector<std::string>& rooted, WorkPool& pool,
                  const std::function<void(const std::string&, Folder&)>& first);

  const Fd root_;
  const std::string root_path_;
  const std::string base_;
  const Ownership ownership_;
  std::map<std::string, Visit> visited_;                                   // By path from the root.
  std::set<std::pair<uint64_t, uint64_t>> inodes_;                         // Of those folders.
  std::vector<std::pair<std::string, std::shared_ptr<Folder>>> ancestry_;  // Of the last folder visited.

  std::mutex mutex_;
  std::map<uint64_t, FileSystem> file_systems_;
  std::set<std::string> unflushed_parents_;
};

}  // namespace fw
