// One open folder of a destination, and the hidden names in it.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "base/error.h"
#include "storage/file_state.h"
#include "storage/flush.h"

namespace fw {

struct Attributes {
  uint32_t mode = 0;
  Timestamp mtime;
  std::optional<gid_t> group;
};

// Returns an errno, or 0. Volumes with no Unix permissions refuse some of this.
int apply(int fd, const Attributes& attributes);

// Work in progress is named .fw-<32 hex digits>.part, and is locked for as long as its job lives.
std::string hidden_name_for(std::string_view name);
std::string random_hidden_name();
bool is_hidden_name(std::string_view name);

// The names in a folder. Throws `kind`.
std::vector<std::string> list_names(int folder, Kind kind);

class Folder {
 public:
  Folder(Fd fd, const FileSystem& file_system, bool fresh)
      : fd_(std::move(fd)), file_system_(file_system), fresh_(fresh) {}

  int fd() const { return fd_.get(); }
  const FileSystem& file_system() const { return file_system_; }

  // Whether this job made it, so that nothing older can be in it.
  bool fresh() const { return fresh_; }

  // Never follows a link. Throws write_failed for anything but absence.
  std::optional<FileState> find(const std::string& name) const;

  // On a volume that folds case, find() also finds other spellings. This does not.
  bool has_exactly(const std::string& name);

  // Locks an open hidden file. False if a live job has it, or the name has since passed to another file.
  bool claim(int file, const std::string& hidden_name) const;
  bool names(int file, const std::string& name) const;

  void remove_if_abandoned(const std::string& hidden_name) const;
  void remove_all_abandoned() const;

  // Throws conflict if `to` exists and `replace` is false.
  void rename(const std::string& from, const std::string& to, bool replace) const;

  // A file with no name yet. Empty where the file system cannot do that.
  Fd create_nameless();
  void link(int nameless, const std::string& name) const;

 private:
  Fd fd_;
  const FileSystem& file_system_;
  const bool fresh_;
  std::atomic<bool> has_nameless_files_ = true;
  std::once_flag listed_;
  std::vector<std::string> listing_;
};

}  // namespace fw
