#include "transfer/receive/incoming.h"

namespace fw {
namespace {

// With the longest fault texts, this many still fit in one message.
constexpr int kMostRepliesAtOnce = 1024;

}  // namespace

void Incoming::stage() {
  const std::lock_guard once(staging_);
  if (!is_staged_ && !failed_) adopt(StagedFile::create(target_));
}

bool Incoming::adopt(std::unique_ptr<StagedFile> file) {
  const std::lock_guard lock(mutex_);
  if (staged_) fw::fail(Kind::protocol, "the sender sent entry {} before it was asked for", id_);
  staged_ = std::move(file);
  if (failed_) staged_->discard();
  is_staged_ = true;
  return became_complete();
}

std::vector<DiskRequest> Incoming::place(const wire::Extent& extent, Bytes bytes) {
  {
    const std::lock_guard lock(mutex_);
    placed_.resize(extent_count(target_.size));
    if (comparing_ || complete_ || extent.index >= placed_.size() || placed_[extent.index] ||
        extent.length != extent_length(target_.size, extent.index)) {
      fw::fail(Kind::protocol, "the sender sent extent {} of entry {}, which was not asked for", extent.index,
               id_);
    }
    placed_[extent.index] = true;
    ++extents_placed_;
  }
  return staged_->place(extent.index, bytes, extent.digest);
}

bool Incoming::written() {
  const std::lock_guard lock(mutex_);
  ++extents_written_;
  return became_complete();
}

bool Incoming::reported(const Report& report) {
  const std::lock_guard lock(mutex_);
  if (extents_reported_) fw::fail(Kind::protocol, "the sender reported entry {} twice", id_);
  source_digest_ = sixteen_bytes(report.digest());
  source_settled_ = report.settled();
  extents_reported_ = report.extents_sent();
  return became_complete();
}

bool Incoming::became_complete() {
  const bool covered = extents_reported_ == extents_written_ && extents_placed_ == extents_written_;
  return covered && !failed_ && (staged_ || !comparing_) && !std::exchange(complete_, true);
}

bool Incoming::fail() {
  const std::lock_guard lock(mutex_);
  if (staged_) staged_->discard();
  return !failed_.exchange(true);
}

void Register::add(const std::shared_ptr<Incoming>& file) {
  const std::lock_guard lock(mutex_);
  // A file that was compared can come again, to be replaced.
  if (files_.insert_or_assign(file->id(), file).second) unsettled_bytes_ += file->target().size;
  if (unsettled_bytes_ > kWindowBytes)
    conversation_.interrupt({Kind::protocol, "the sender offered more than its window"});
}

std::shared_ptr<Incoming> Register::find(uint32_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = files_.find(id);
  return found == files_.end() ? nullptr : found->second;
}

size_t Register::size() {
  const std::lock_guard lock(mutex_);
  return files_.size();
}

void Register::clear() {
  const std::lock_guard lock(mutex_);
  files_.clear();
}

Reply& Register::add_reply(uint32_t id, Verdict verdict) {
  Reply& reply = *replies_.mutable_replies()->add_replies();
  reply.set_id(id);
  reply.set_verdict(verdict);
  return reply;
}

void Register::reply(uint32_t id, Verdict verdict, std::string_view digests) {
  const std::lock_guard lock(mutex_);
  Reply& reply = add_reply(id, verdict);
  if (digests.empty()) return;
  reply.set_digests(std::string(digests));
  conversation_.send(std::exchange(replies_, {}));
}

void Register::announce_held(uint32_t id, uint32_t extents) {
  const std::lock_guard lock(mutex_);
  add_reply(id, Reply::HAVE).set_held_extents(extents);
  conversation_.send(std::exchange(replies_, {}));
}

void Register::settle(uint32_t id, std::optional<uint64_t> bytes, Verdict verdict, const Error* error) {
  if (bytes) observer_.on_settled(verdict, *bytes, error);
  observer_.on_entry_settled(id, verdict, error);
  const std::lock_guard lock(mutex_);
  if (files_.erase(id) != 0) unsettled_bytes_ -= bytes.value_or(0);
  add_to(tally_, verdict, bytes.value_or(0));
  Reply& reply = add_reply(id, verdict);
  if (error != nullptr) describe(*error, *reply.mutable_fault());
  const bool full = error != nullptr && error->kind() == Kind::disk_full;
  if (full || replies_.replies().replies_size() >= kMostRepliesAtOnce)
    conversation_.send(std::exchange(replies_, {}));
  if (full)
    conversation_.interrupt(
        {Kind::disk_full, "the destination is full; make room, and the same command resumes"});
}

void Register::send_replies() {
  const std::lock_guard lock(mutex_);
  if (replies_.has_replies()) conversation_.send(std::exchange(replies_, {}));
}

void Register::fail(Incoming& file, const Error& error) {
  // Work that the end of the session cut short says nothing about the file.
  if (error.kind() == Kind::interrupted || !file.fail()) return;
  settle(file.id(), file.target().size, Reply::FAILED, &error);
  send_replies();
}

void Register::warn_of_refused_attributes(int error_number) {
  if (error_number == 0 || warned_.exchange(true)) return;
  const Error warning = system_error(Kind::unsupported,
                                     "the destination did not take every mode, group or mtime", error_number);
  conversation_.warn(warning.kind(), warning.what());
}

pb::Tally Register::tally() {
  const std::lock_guard lock(mutex_);
  return tally_;
}

}  // namespace fw
