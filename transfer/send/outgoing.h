// The files that the receiver has asked for, and the dealing of their extents to lanes.
#pragma once

#include "storage/source_file.h"
#include "transfer/conversation.h"
#include "transfer/source/examiner.h"

namespace fw {

// Any thread may watch these while a job runs.
struct SendProgress {
  std::atomic<uint64_t> files_done = 0;
  std::atomic<uint64_t> bytes_done = 0;  // Sent, or found not to need sending.
  std::atomic<uint64_t> bytes_sent = 0;  // Payload, resends included.
  std::atomic<uint64_t> bytes_settled = 0;
  std::atomic<bool> awaits_writer = false;  // A followed sequence has no finished frame to send.
};

// Extents from `begin` up to `end`.
struct ExtentRange {
  uint32_t begin = 0;
  uint32_t end = 0;
};

// One pass over one source file, shared by the lanes that carry it.
class Outgoing {
 public:
  // `entry` is its place in the examiner's tree, and `id` its number in the session.
  Outgoing(Examiner& examiner, uint32_t entry, uint32_t id);

  uint32_t id() const { return id_; }
  uint64_t size() const { return scanned_.size; }

  // Whether its extents should go through one lane, and so in order.
  bool wants_order() const { return pass_.wants_order(); }

  // Shows an extent's bytes to the examiner. Never throws.
  void show(uint32_t extent, ConstBytes bytes);

  // These block and never throw: what goes wrong ends up in the report.
  void open();
  // Also reads the extent if the file is_shared().
  void prepare(uint32_t extent, Bytes into);
  // Only the first call reads; the others wait for it.
  void digest_first(uint32_t extents, const std::stop_token& stop);
  void report(Report& report, const std::stop_token& stop);

  // The extents to send: all but holes, and those that digest_first() found the receiver to have. Blocks if
  // there can be any such.
  std::vector<ExtentRange> plan(const std::vector<Digest>& receiver_has);

  // Negative until open() has succeeded.
  int fd() const { return fd_; }
  bool is_shared() const { return fd_ >= 0 && file_->is_shared(); }
  DiskRequest request_for(uint32_t extent, Bytes into) const;
  bool failed() const { return failed_; }
  void fail(const Error& error);

  // Both return true once, for the caller that must make the report.
  bool carried(uint32_t extent, const Digest& digest);
  bool claim_report() { return !reported_.exchange(true); }

  uint64_t planned_bytes() const { return planned_bytes_; }

 private:
  template <typename Work>
  void attempt(const Work& work);

  const SourceTree& tree_;
  const uint32_t entry_;
  const uint32_t id_;
  const FileState& scanned_;
  Examiner::Pass pass_;
  std::once_flag opened_;
  std::once_flag digested_;
  std::optional<SourceFile> file_;
  std::atomic<int> fd_ = -1;
  std::vector<Digest> digests_;
  uint32_t planned_extents_ = 0;
  uint64_t planned_bytes_ = 0;
  std::atomic<uint64_t> carried_bytes_ = 0;
  std::atomic<bool> reported_ = false;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::optional<Error> error_;
};

using OutgoingFiles = std::vector<std::shared_ptr<Outgoing>>;

// Blocks.
void send_reports(const OutgoingFiles& files, Conversation& conversation, const std::stop_token& stop);

// Deals in the order that files were added, which is playback order.
class Dealer {
 public:
  struct Hand {
    std::shared_ptr<Outgoing> file;
    ExtentRange extents;
  };

  void add(const std::shared_ptr<Outgoing>& file, const std::vector<ExtentRange>& ranges);

  // Has no file when there is nothing to deal.
  Hand deal();

 private:
  std::mutex mutex_;
  std::deque<Hand> waiting_;
};

}  // namespace fw
