#include "transfer/sender.h"

#include <sys/stat.h>

#include <unordered_map>

#include "base/text.h"
#include "transfer/sealing.h"
#include "transfer/send_lane.h"

namespace fw {
namespace {

// With the longest paths and link targets, a page still fits in one message.
constexpr uint32_t kPageEntries = 512;

// What the files take if none of them is there yet.
uint64_t room_for(const SourceTree& tree) {
  uint64_t bytes = 0;
  for (const SourceEntry& entry : tree.entries) {
    if (S_ISREG(entry.state.mode))
      bytes += entry.state.sparse() ? entry.state.allocated : round_up(entry.state.size);
  }
  return bytes;
}

void add_entry(const SourceTree& tree, uint32_t id, pb::Offer& offer) {
  const SourceEntry& source = tree.entries[id];
  const FileState& state = source.state;
  const bool same_folder =
      !offer.entries().empty() && tree.entries[offer.entries().rbegin()->id()].folder == source.folder;
  OfferedEntry& entry = *offer.add_entries();
  entry.set_id(id);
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
    entry.set_identity(std::string(as_text(state.identity())));
  }
}

}  // namespace

class SendJob::Session {
 public:
  Session(SendJob& job, Conversation& conversation)
      : job_(job), tree_(job.tree_), conversation_(conversation) {}

  void run(LaneSet& lanes) {
    const SendContext context{conversation_, helpers_, dealer_, job_.progress_};
    crew_.start(lanes, conversation_,
                [context](LaneThread& thread) { return make_send_lane(thread, context); });
    const pb::Ready ready = conversation_.expect(pb::Message::kReady).ready();
    if (job_.check_space_) require_room(ready.free_bytes());
    job_.check_space_ = false;
    window_ = std::max<size_t>(1, std::min<size_t>(ready.window(), raise_descriptor_limit() / 2));

    for (offer(); !unsettled_.empty(); offer()) {
      const pb::Message message = conversation_.expect(pb::Message::kReplies);
      for (const Reply& reply : message.replies().replies()) on_reply(reply);
      dispatch();
    }

    if (job_.examiner_.options().manifest && !job_.sealed_)
      job_.sealed_ = ask_to_seal(job_.examiner_, conversation_);

    // The lanes stop first, so that the receiver's closing them is no error.
    crew_.stop();
    pb::Message closing;
    tally_.set_scan_errors(tree_.problems.size());
    *closing.mutable_tally() = tally_;
    conversation_.send(closing);
    require_agreement(tally_, conversation_.expect(pb::Message::kTally).tally());
  }

 private:
  struct Unsettled {
    std::weak_ptr<Outgoing> file;  // Weak, so that the file closes once it has been reported.
    std::vector<Digest> receiver_has;
    bool asked_for = false;
  };

  // Asks the receiver about each file only when the whole would not fit.
  void require_room(uint64_t free_bytes) {
    if (room_for(tree_) <= free_bytes) return;
    uint64_t needed = 0;
    for (uint32_t id = 0; id < tree_.entries.size();) {
      pb::Message message;
      pb::Offer& page = *message.mutable_offer();
      page.set_survey(true);
      while (id < tree_.entries.size() && page.entries_size() < int{kPageEntries})
        add_entry(tree_, id++, page);
      conversation_.send(message);
      needed += conversation_.expect(pb::Message::kBytesNeeded).bytes_needed();
    }
    if (needed <= free_bytes) return;
    fail(Kind::refused,
         "no room: the job needs {} and the destination has {} free; make room, or give --ignore-space if "
         "the volume compresses",
         format_bytes(needed), format_bytes(free_bytes));
  }

  void offer() {
    const size_t page_entries = std::clamp<size_t>(window_ / 8, 1, kPageEntries);
    while (next_ < tree_.entries.size() && unsettled_.size() + page_entries <= window_) {
      pb::Message message;
      pb::Offer& page = *message.mutable_offer();
      for (; next_ < tree_.entries.size() && static_cast<size_t>(page.entries_size()) < page_entries;
           ++next_) {
        // Folders get their attributes at the end of a session, so every session names them.
        if (job_.standings_[next_] == Standing::settled && !S_ISDIR(tree_.entries[next_].state.mode))
          continue;
        add_entry(tree_, next_, page);
        unsettled_[next_];
      }
      conversation_.send(message);
    }
  }

  void on_reply(const Reply& reply) {
    const auto found = unsettled_.find(reply.id());
    if (found == unsettled_.end())
      fail(Kind::protocol, "the receiver spoke of entry {}, which is not on offer", reply.id());
    if (reply.verdict() >= Reply::LANDED) {
      settle(reply, found->second);
      unsettled_.erase(found);
      return;
    }
    Unsettled& entry = found->second;
    const FileState& state = tree_.entries[reply.id()].state;
    if (!S_ISREG(state.mode) || entry.asked_for ||
        entry.receiver_has.size() + reply.digests().size() / sizeof(Digest) > extent_count(state.size)) {
      fail(Kind::protocol, "the receiver asked for entry {} out of turn", reply.id());
    }
    for (size_t at = 0; at < reply.digests().size(); at += sizeof(Digest)) {
      entry.receiver_has.push_back(
          sixteen_bytes(std::string_view(reply.digests()).substr(at, sizeof(Digest))));
    }
    if (reply.verdict() == Reply::HAVE) return;
    const auto file = std::make_shared<Outgoing>(job_.examiner_, reply.id());
    entry.file = file;
    reply.verdict() == Reply::SEND ? send(file, entry) : compare(file);
  }

  void compare(const std::shared_ptr<Outgoing>& file) {
    helpers_.reading.post([this, file] {
      file->digest_only(helpers_.stop.get_token());
      send_reports({file}, conversation_, helpers_.stop.get_token());
    });
  }

  void send(const std::shared_ptr<Outgoing>& file, Unsettled& entry) {
    entry.asked_for = true;
    job_.standings_[file->id()] = Standing::asked_for;
    if (file->size() == 0) {
      empty_files_.push_back(file);
    } else if (entry.receiver_has.empty() && !tree_.entries[file->id()].state.sparse()) {
      dealer_.add(file, file->plan({}, {}));
      dealt_ = true;
    } else {
      helpers_.reading.post([this, file, has = std::move(entry.receiver_has)] {
        const std::vector<ExtentRange> ranges = file->plan(has, helpers_.stop.get_token());
        job_.progress_.bytes_done += file->size() - file->planned_bytes();
        if (ranges.empty()) send_reports({file}, conversation_, helpers_.stop.get_token());
        dealer_.add(file, ranges);
        crew_.wake();
      });
    }
  }

  void dispatch() {
    if (std::exchange(dealt_, false)) crew_.wake();
    if (empty_files_.empty()) return;
    helpers_.quick.post([this, files = std::exchange(empty_files_, {})] {
      send_reports(files, conversation_, helpers_.stop.get_token());
    });
  }

  void settle(const Reply& reply, const Unsettled& entry) {
    const uint32_t id = reply.id();
    const FileState& state = tree_.entries[id].state;
    const uint64_t bytes = S_ISREG(state.mode) ? state.size : 0;
    add_to(tally_, reply.verdict(), bytes);
    const Standing standing = std::exchange(job_.standings_[id], Standing::settled);
    if (standing == Standing::settled && reply.verdict() != Reply::FAILED) return;
    if (S_ISREG(state.mode)) ++job_.progress_.files_done;
    job_.settled_bytes_ += bytes;
    if (!entry.asked_for) job_.progress_.bytes_done += bytes;

    if (reply.verdict() == Reply::FAILED) {
      const Error error = error_from(reply.fault());
      if (const std::shared_ptr<Outgoing> file = entry.file.lock()) file->fail(error);
      job_.observer_.on_settled(id, Outcome::failed, &error);
    } else if (reply.verdict() == Reply::WOULD_SEND) {
      job_.observer_.on_settled(id, Outcome::would_send, nullptr);
    } else {
      job_.examiner_.arrived(id);
      // A file can land just as a session breaks, and be found equal by the next.
      const bool sent = reply.verdict() == Reply::LANDED || standing == Standing::asked_for;
      job_.observer_.on_settled(id, sent ? Outcome::sent : Outcome::skipped, nullptr);
    }
  }

  SendJob& job_;
  const SourceTree& tree_;
  Conversation& conversation_;
  size_t window_ = 0;
  uint32_t next_ = 0;
  std::unordered_map<uint32_t, Unsettled> unsettled_;
  pb::Tally tally_;
  OutgoingFiles empty_files_;
  bool dealt_ = false;
  Dealer dealer_;
  Helpers helpers_;
  Crew crew_{helpers_};
};

SendJob::SendJob(Examiner& examiner, SendObserver& observer, bool check_space)
    : tree_(examiner.tree()),
      examiner_(examiner),
      observer_(observer),
      check_space_(check_space),
      standings_(tree_.entries.size()) {}

void SendJob::run(Conversation& conversation, LaneSet& lanes) {
  progress_.bytes_done = settled_bytes_;
  Session session(*this, conversation);
  try {
    session.run(lanes);
  } catch (const std::exception& exception) {
    conversation.abort(as_error(exception));
    throw;
  }
}

}  // namespace fw
