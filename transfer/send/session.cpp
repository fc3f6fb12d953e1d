#include "transfer/send/session.h"

#include <sys/stat.h>

#include "base/text.h"
#include "transfer/send/send_lane.h"

namespace fw {
namespace {

using Standing = SendJob::Standing;

// With the longest paths and link targets, a page still fits in one message.
constexpr uint32_t kPageEntries = 512;

uint64_t payload_of(const SourceEntry& entry) {
  return S_ISREG(entry.state.mode) ? entry.state.size : 0;
}

// What the files take if none of them is there yet.
uint64_t room_for(const SourceTree& tree) {
  uint64_t bytes = 0;
  for (const SourceEntry& entry : tree.entries) {
    if (S_ISREG(entry.state.mode))
      bytes += entry.state.sparse() ? entry.state.allocated : round_up(entry.state.size);
  }
  return bytes;
}

// In a session, a tree's ids start at `first_id`.
void add_entry(const SourceTree& tree, uint32_t id, uint32_t first_id, pb::Offer& offer) {
  const SourceEntry& source = tree.entries[id];
  const FileState& state = source.state;
  const bool same_folder = !offer.entries().empty() &&
                           tree.entries[offer.entries().rbegin()->id() - first_id].folder == source.folder;
  OfferedEntry& entry = *offer.add_entries();
  entry.set_id(first_id + id);
  if (!same_folder) entry.set_folder(tree.folders[source.folder].remote);
  entry.set_name(source.name);
  entry.set_mode(state.mode & ALLPERMS);
  entry.set_mtime_seconds(state.mtime.seconds);
  entry.set_mtime_nanoseconds(state.mtime.nanoseconds);
  if (S_ISDIR(state.mode)) {
    entry.set_type(OfferedEntry::FOLDER);
  } else if (S_ISLNK(state.mode)) {
    entry.set_type(OfferedEntry::LINK);
    entry.set_link_target(tree.link_targets.at(id));
  } else {
    entry.set_size(state.size);
    if (state.sparse()) entry.set_allocated(state.allocated);
    entry.set_identity(std::string(as_text(tree.identity(id))));
  }
}

}  // namespace

void SendSession::run(Conversation& conversation, LaneSet& lanes, SendProgress& progress,
                      const std::function<void(SendSession&)>& work) {
  progress.bytes_done = progress.bytes_settled.load();
  SendSession session(conversation, progress);
  try {
    session.open(lanes);
    work(session);
    session.close();
  } catch (const std::exception& exception) {
    // The peer is told while the lanes are still open.
    conversation.abort(as_error(exception));
    throw;
  }
}

void SendSession::carry(SendJob& job) {
  job_ = &job;
  window_ = std::clamp<size_t>(job.descriptors() / 2, 1, window_);
  if (job.needs_room_check()) require_room();
  job.room_is_checked();
  for (offer(); !unsettled_.empty(); offer()) {
    const pb::Message message = conversation_.expect(pb::Message::kReplies);
    for (const Reply& reply : message.replies().replies()) on_reply(reply);
    dispatch();
  }
  job.seal_if_whole(conversation_);
  tally_.set_scan_errors(tally_.scan_errors() + tree().problems.size());
  first_id_ += std::exchange(next_, 0);
}

// Lanes may still hold pieces of a file that failed, so its job must last as long as they do.
void SendSession::carry(const std::shared_ptr<SendJob>& job) {
  const uint64_t failed_before = tally_.failed();
  still_in_use_.push_back(job);
  carry(*job);
  if (tally_.failed() == failed_before) still_in_use_.pop_back();
}

void SendSession::open(LaneSet& lanes) {
  const SendContext context{conversation_, helpers_, dealer_, progress_};
  crew_.start(lanes, conversation_,
              [context](LaneThread& thread) { return make_send_lane(thread, context); });
  const pb::Ready ready = conversation_.expect(pb::Message::kReady).ready();
  free_bytes_ = ready.free_bytes();
  window_ = std::max<size_t>(1, ready.window());
}

void SendSession::close() {
  // The lanes stop first, so that the receiver's closing them is no error.
  crew_.stop();
  progress_.bytes_done = progress_.bytes_settled.load();
  pb::Message closing;
  *closing.mutable_tally() = tally_;
  conversation_.send(closing);
  require_agreement(tally_, conversation_.expect(pb::Message::kTally).tally());
}

// Asks the receiver about each file only when the whole would not fit.
void SendSession::require_room() {
  if (room_for(tree()) <= free_bytes_) return;
  uint64_t needed = 0;
  for (uint32_t id = 0; id < tree().entries.size();) {
    pb::Message message;
    pb::Offer& page = *message.mutable_offer();
    page.set_survey(true);
    while (id < tree().entries.size() && page.entries_size() < int{kPageEntries})
      add_entry(tree(), id++, first_id_, page);
    conversation_.send(message);
    needed += conversation_.expect(pb::Message::kBytesNeeded).bytes_needed();
  }
  if (needed <= free_bytes_) return;
  fail(Kind::refused,
       "no room: the job needs {} and the destination has {} free; make room, or give --ignore-space if "
       "the volume compresses",
       format_bytes(needed), format_bytes(free_bytes_));
}

void SendSession::offer() {
  const size_t page_entries = std::clamp<size_t>(window_ / 8, 1, kPageEntries);
  const auto next_fits = [this] {
    return next_ < tree().entries.size() &&
           unsettled_bytes_ + payload_of(tree().entries[next_]) <= kWindowBytes;
  };
  while (next_fits() && unsettled_.size() + page_entries <= window_) {
    pb::Message message;
    pb::Offer& page = *message.mutable_offer();
    for (; next_fits() && static_cast<size_t>(page.entries_size()) < page_entries; ++next_) {
      const Standing standing = job_->standing(next_);
      if (standing == Standing::dropped) continue;
      add_entry(tree(), next_, first_id_, page);
      page.mutable_entries()->rbegin()->set_landed_before(standing == Standing::arrived);
      unsettled_[first_id_ + next_].entry = next_;
      unsettled_bytes_ += payload_of(tree().entries[next_]);
    }
    conversation_.send(message);
  }
}

void SendSession::on_reply(const Reply& reply) {
  const auto found = unsettled_.find(reply.id());
  if (found == unsettled_.end())
    fail(Kind::protocol, "the receiver spoke of entry {}, which is not on offer", reply.id());
  if (reply.verdict() >= Reply::LANDED) {
    settle(reply, found->second);
    unsettled_.erase(found);
    return;
  }
  Unsettled& entry = found->second;
  const FileState& state = tree().entries[entry.entry].state;
  if (!S_ISREG(state.mode) || entry.asked_for ||
      entry.receiver_has.size() + reply.digests().size() / sizeof(Digest) > extent_count(state.size)) {
    fail(Kind::protocol, "the receiver asked for entry {} out of turn", reply.id());
  }
  for (size_t at = 0; at < reply.digests().size(); at += sizeof(Digest)) {
    entry.receiver_has.push_back(sixteen_bytes(std::string_view(reply.digests()).substr(at, sizeof(Digest))));
  }
  if (reply.verdict() == Reply::HAVE) return start_resuming(reply, entry);
  if (reply.verdict() == Reply::SEND) return send(reply.id(), entry);
  compare(make_outgoing(reply.id(), entry));
}

std::shared_ptr<Outgoing> SendSession::make_outgoing(uint32_t id, Unsettled& entry) {
  auto file = std::make_shared<Outgoing>(job_->examiner(), entry.entry, id);
  entry.file = file;
  return file;
}

void SendSession::start_resuming(const Reply& have, Unsettled& entry) {
  if (entry.resuming) return;
  entry.resuming = make_outgoing(have.id(), entry);
  entry.held_extents = have.held_extents();
  helpers_.reading.post([this, file = entry.resuming, held = entry.held_extents] {
    file->digest_first(held, helpers_.stop.get_token());
  });
}

void SendSession::compare(const std::shared_ptr<Outgoing>& file) {
  helpers_.reading.post([this, file] {
    file->digest_first(extent_count(file->size()), helpers_.stop.get_token());
    send_reports({file}, conversation_, helpers_.stop.get_token());
  });
}

void SendSession::send(uint32_t id, Unsettled& entry) {
  const bool resuming = entry.resuming != nullptr;
  const std::shared_ptr<Outgoing> file = resuming ? std::move(entry.resuming) : make_outgoing(id, entry);
  entry.asked_for = true;
  job_->count_as_sent(entry.entry);
  if (file->size() == 0) {
    empty_files_.push_back(file);
  } else if (!resuming && !tree().entries[entry.entry].state.sparse()) {
    dealer_.add(file, file->plan({}));
    dealt_ = true;
  } else {
    helpers_.reading.post([this, file, held = entry.held_extents, has = std::move(entry.receiver_has)] {
      file->digest_first(held, helpers_.stop.get_token());
      const std::vector<ExtentRange> ranges = file->plan(has);
      progress_.bytes_done += file->size() - file->planned_bytes();
      if (ranges.empty()) send_reports({file}, conversation_, helpers_.stop.get_token());
      dealer_.add(file, ranges);
      crew_.wake();
    });
  }
}

void SendSession::dispatch() {
  if (std::exchange(dealt_, false)) crew_.wake();
  if (empty_files_.empty()) return;
  helpers_.quick.post([this, files = std::exchange(empty_files_, {})] {
    send_reports(files, conversation_, helpers_.stop.get_token());
  });
}

void SendSession::settle(const Reply& reply, const Unsettled& unsettled) {
  const uint32_t id = unsettled.entry;
  const uint64_t bytes = payload_of(tree().entries[id]);
  unsettled_bytes_ -= bytes;
  add_to(tally_, reply.verdict(), bytes);
  const Standing standing = job_->standing(id);
  if (standing == Standing::arrived && reply.verdict() != Reply::FAILED) return;
  if (!unsettled.asked_for) progress_.bytes_done += bytes;

  if (reply.verdict() == Reply::FAILED) {
    const Error error = error_from(reply.fault());
    if (const std::shared_ptr<Outgoing> file = unsettled.file.lock()) file->fail(error);
    job_->record(id, Outcome::failed, &error);
  } else if (reply.verdict() == Reply::WOULD_SEND) {
    job_->record(id, Outcome::would_send, nullptr);
  } else {
    // A file can land just as a session breaks, and be found equal by the next.
    const bool sent = reply.verdict() == Reply::LANDED || standing == Standing::asked_for;
    job_->record(id, sent ? Outcome::sent : Outcome::skipped, nullptr);
  }
}

}  // namespace fw
