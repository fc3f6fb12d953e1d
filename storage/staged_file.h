// A file on its way to its name: written out of sight, then finished, flushed and published.
#pragma once

#include "storage/disk_queue.h"
#include "storage/folder.h"

namespace fw {

// From this size, what was written survives a broken job for the next one to carry on.
inline constexpr uint64_t kResumableBytes = 16 << 20;

struct Target {
  std::shared_ptr<Folder> folder;
  std::string name;
  uint64_t size = 0;
  Attributes attributes;
  bool sparse = false;
  bool replace = false;
};

// Many threads may write different extents at once. All else is called by one thread at a time.
class StagedFile {
 public:
  static std::unique_ptr<StagedFile> create(const Target& target);

  // What a broken job left of this target, or nothing. Reads it to learn its digests, having first told
  // `on_found` at which extent its data ends.
  static std::unique_ptr<StagedFile> resume(const Target& target, const std::stop_token& stop,
                                            const std::function<void(uint32_t)>& on_found);

  // The file that already has the name. Reads it to learn its digests; publishing it changes nothing.
  static std::unique_ptr<StagedFile> existing(const Target& target, const std::stop_token& stop);

  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  int fd() const { return fd_.get(); }
  const std::vector<Digest>& digests() const { return digests_; }
  Digest digest() const { return file_digest(digests_, target_.size); }

  // The writes that put `bytes` in place. The caller must see each of them succeed before finish().
  std::vector<DiskRequest> place(uint32_t extent, Bytes bytes, const Digest& digest);

  // Without direct I/O, write_behind() should follow each extent, to bound the dirty pages. It blocks.
  bool needs_write_behind() const { return !direct_ && target_.size > kExtentBytes; }
  void write_behind(uint32_t extent) const;

  // Writes the tail and sets the attributes. Returns an errno if the volume refused an attribute.
  int finish();

  // Reads the flushed file from the disk, and throws mismatch unless it is what was written.
  void read_back(const std::stop_token& stop) const;

  void publish();

  // A link count is part of the inode, so a file that had no name is flushed once more after publish().
  bool was_nameless() const { return stage_ == Stage::nameless; }

  // Unless this is called, an unpublished file of kResumableBytes is kept for resume().
  void discard() { keep_ = false; }

 private:
  enum class Stage : uint8_t { nameless, hidden, existing };

  StagedFile(const Target& target, Stage stage, Fd fd, std::string hidden_name = {});
  void reserve();

  const Target& target_;
  const Stage stage_;
  Fd fd_;
  std::string hidden_name_;  // Empty once there is nothing to clear away.
  bool keep_ = false;
  bool direct_ = false;
  FileState examined_;  // Of an existing file, before it was read.
  std::vector<Digest> digests_;
  std::vector<uint8_t> tail_;
};

}  // namespace fw
