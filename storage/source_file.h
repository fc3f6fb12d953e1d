// A file that is open for sending, and the proof that it did not change meanwhile.
#pragma once

#include <string>

#include "base/fd.h"
#include "storage/shared_reads.h"
#include "storage/source_root.h"

namespace fw {

class SourceFile {
 public:
  // Throws unreadable, or changed if the file is no longer what the scan saw.
  // `shared` is null unless other jobs read the file too.
  SourceFile(const SourceRoot& root, const std::string& path, const FileState& scanned, SharedReads* shared);

  int fd() const { return fd_.get(); }

  // Whether to read it through read_shared(), which blocks and throws unreadable. Otherwise any other jobs
  // find it in the page cache.
  bool is_shared() const { return shared_ != nullptr; }
  void read_shared(const DiskRequest& request) const;

  // Whether the file was old enough, when opened, that any later write must show in its ctime.
  bool settled() const { return settled_; }

  // Whether a program could change it now through a mapping, and leave its times as they are.
  bool may_be_mapped() const { return may_be_mapped_; }

  // Call after the last read. Throws changed unless the bytes read belong to one version of the file.
  void confirm_unchanged() const;

  // The same, and where times cannot prove it, reads the file again to compare with `digest`.
  void confirm_content(const Digest& digest, const std::stop_token& stop) const;

 private:
  Fd fd_;
  FileState opened_;
  SharedReads* shared_ = nullptr;
  bool settled_ = false;
  bool may_be_mapped_ = false;
  bool times_can_miss_a_write_ = false;
};

// Whether a program on this host has the file open for writing. Empty where the kernel will not say.
std::optional<bool> is_being_written(int fd);

}  // namespace fw
