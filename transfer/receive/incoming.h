// The files that a receiver has asked for and not yet settled.
#pragma once

#include <unordered_map>

#include "storage/staged_file.h"
#include "transfer/conversation.h"
#include "transport/wire.h"

namespace fw {

namespace mhl {
struct Sealed;
}

// Called from any of a job's threads.
class ReceiveObserver {
 public:
  virtual ~ReceiveObserver() = default;
  virtual void on_written(uint64_t bytes) = 0;
  virtual void on_playable(int64_t /*through_frame*/) {}

  // For regular files only. `error` is set if it failed.
  virtual void on_settled(Verdict verdict, uint64_t bytes, const Error* error) = 0;
  virtual void on_landed(std::string_view /*name*/) {}

  // A group of files has been flushed, named and flushed again.
  virtual void on_flushed(double /*seconds*/) {}

  // For a client, which follows every entry. It sees a page before anything is done about it, and may refuse.
  virtual void on_offered(const pb::Offer& /*offer*/) {}
  virtual void on_resumed(uint64_t /*bytes*/) {}
  virtual void on_entry_settled(uint32_t /*id*/, Verdict /*verdict*/, const Error* /*error*/) {}
  virtual bool allows_manifest() const { return true; }
  virtual void on_sealed(const mhl::Sealed& /*sealed*/) {}
};

// One pass over one file. It is complete when the sender has reported and completed writes cover all that
// the report counts. Methods that return bool return true once: for the call that made it complete.
class Incoming {
 public:
  Incoming(uint32_t id, Target target, const Digest& source_identity, bool comparing)
      : id_(id), target_(std::move(target)), source_identity_(source_identity), comparing_(comparing) {}

  uint32_t id() const { return id_; }
  const Target& target() const { return target_; }
  const Digest& source_identity() const { return source_identity_; }

  // Whether the file is there already, and only digests are exchanged.
  bool comparing() const { return comparing_; }

  // Creates the file unless that is done. Blocks.
  void stage();
  bool adopt(std::unique_ptr<StagedFile> file);
  bool is_staged() const { return is_staged_; }
  StagedFile& staged() { return *staged_; }

  // Throws protocol for an extent that is not the file's, or that came before.
  std::vector<DiskRequest> place(const wire::Extent& extent, Bytes bytes);
  bool written();
  bool reported(const Report& report);

  // Once it is complete.
  bool matches_source() const { return staged_->digest() == source_digest_; }
  bool source_settled() const { return source_settled_; }

  // False if it had failed before.
  bool fail();
  bool failed() const { return failed_; }

 private:
  bool became_complete();

  const uint32_t id_;
  const Target target_;
  const Digest source_identity_;
  const bool comparing_;

  std::mutex staging_;  // Apart from mutex_, so that no lane waits on the disk for it.
  std::mutex mutex_;
  std::unique_ptr<StagedFile> staged_;
  std::atomic<bool> is_staged_ = false;
  std::atomic<bool> failed_ = false;
  bool complete_ = false;
  std::vector<bool> placed_;
  uint32_t extents_placed_ = 0;
  uint32_t extents_written_ = 0;
  std::optional<uint32_t> extents_reported_;
  Digest source_digest_{};
  bool source_settled_ = false;
};

using IncomingFiles = std::vector<std::shared_ptr<Incoming>>;

// Finds files by id, and is the one place where entries are settled, counted and answered. Any thread may use
// it.
class Register {
 public:
  Register(Conversation& conversation, ReceiveObserver& observer)
      : conversation_(conversation), observer_(observer) {}

  void add(const std::shared_ptr<Incoming>& file);

  // Empty if it has been settled, since extents of a failed file can still be on their way.
  std::shared_ptr<Incoming> find(uint32_t id);
  size_t size();
  void clear();

  // Replies gather until send_replies(). `bytes` is absent for what is not a regular file.
  void reply(uint32_t id, Verdict verdict, std::string_view digests = {});
  void announce_held(uint32_t id, uint32_t extents);
  void settle(uint32_t id, std::optional<uint64_t> bytes, Verdict verdict, const Error* error = nullptr);
  void send_replies();

  // Settles and replies at once. A full disk also ends the job.
  void fail(Incoming& file, const Error& error);

  void warn_of_refused_attributes(int error_number);
  pb::Tally tally();

 private:
  Reply& add_reply(uint32_t id, Verdict verdict);

  Conversation& conversation_;
  ReceiveObserver& observer_;
  std::mutex mutex_;
  std::unordered_map<uint32_t, std::shared_ptr<Incoming>> files_;
  uint64_t unsettled_bytes_ = 0;
  pb::Message replies_;
  pb::Tally tally_;
  std::atomic<bool> warned_ = false;
};

}  // namespace fw
