// What the sending end learns from the bytes that pass through it: whether frames are whole, and the hashes
// that a manifest needs. It reads headers only, and never runs an image library.
#pragma once

#include <mutex>

#include "media/frames/frame_check.h"
#include "media/mhl/seal.h"
#include "transfer/source/scan.h"
#include "transfer/source/source_histories.h"

namespace fw {

struct ExamineOptions {
  bool check_frames = true;
  std::optional<mhl::Algorithm> hash;
  bool manifest = false;  // Check the source's histories, and extend the destination's. Needs `hash`.

  mhl::Algorithm algorithm() const { return hash.value_or(mhl::Algorithm::xxh64); }
};

// Lasts as long as the job, through all its sessions.
class Examiner {
 public:
  // Refuses a job whose manifest could not be written.
  Examiner(const SourceTree& tree, const ExamineOptions& options, const std::stop_token& stop);

  // One pass over one file. Any thread may show it any extent, but hashing costs a second read unless they
  // come in order.
  class Pass {
   public:
    Pass(Examiner& examiner, uint32_t id) : examiner_(examiner), id_(id) {}

    bool wants_order() const { return examiner_.options_.hash.has_value(); }

    // Never waits for a disk.
    void see(uint64_t offset, ConstBytes bytes);

    // Reads what it was not shown. Throws mismatch if the file is not what the source's history says.
    void finish(int fd, uint64_t size, const std::stop_token& stop);

   private:
    mhl::Hasher& hasher();

    Examiner& examiner_;
    const uint32_t id_;
    std::mutex mutex_;
    std::optional<media::FrameFacts> facts_;
    std::vector<uint8_t> head_;  // Kept if the check needs more than the first extent.
    std::optional<mhl::Hasher> hasher_;
    uint64_t hashed_bytes_ = 0;
  };

  // The entry is at the destination, sent or found there.
  void arrived(uint32_t id) { arrived_[id] = true; }

  // The rest is for when no pass is running.

  // Takes hashes that were made on another host.
  void adopt(uint32_t id, mhl::HashedFile hashed) { hashed_[id] = std::move(hashed); }

  // Checks the frames that no pass saw: those that were skipped, or all if nothing was sent.
  void check_the_rest(const std::stop_token& stop);

  const SourceTree& tree() const { return tree_; }
  const ExamineOptions& options() const { return options_; }
  const SourceHistories& histories() const { return histories_; }
  std::vector<media::FrameFacts>& facts() { return facts_; }  // By entry.
  bool has_arrived(uint32_t id) const { return arrived_[id]; }

  // Empty unless the file was read and has arrived.
  const mhl::HashedFile& hashed(uint32_t id) const;

 private:
  std::vector<mhl::Algorithm> algorithms_for(uint32_t id) const;
  void hash_links(const std::stop_token& stop);

  const SourceTree& tree_;
  const ExamineOptions options_;
  SourceHistories histories_;
  std::vector<bool> is_frame_;
  std::vector<bool> arrived_;
  std::vector<media::FrameFacts> facts_;
  std::vector<mhl::HashedFile> hashed_;
};

}  // namespace fw
