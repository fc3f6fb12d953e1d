#include "transfer/send/outgoing.h"

namespace fw {
namespace {

// Long enough for a disk to read in a stream, and short enough that one large file uses every lane.
constexpr uint32_t kHandExtents = 8;

}  // namespace

Outgoing::Outgoing(Examiner& examiner, uint32_t entry, uint32_t id)
    : tree_(examiner.tree()),
      entry_(entry),
      id_(id),
      scanned_(tree_.entries[entry].state),
      pass_(examiner, entry) {}

template <typename Work>
void Outgoing::attempt(const Work& work) {
  try {
    if (!failed_) work();
  } catch (const std::exception& exception) {
    fail(as_error(exception));
  }
}

void Outgoing::fail(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (!error_) error_ = error;
  failed_ = true;
}

void Outgoing::open() {
  std::call_once(opened_, [this] {
    attempt([this] {
      file_.emplace(tree_.root, tree_.local_path(entry_), scanned_, tree_.shared_reads);
      digests_.assign(extent_count(size()), kHole);
      fd_ = file_->fd();
    });
  });
}

void Outgoing::prepare(uint32_t extent, Bytes into) {
  open();
  if (is_shared()) attempt([&] { file_->read_shared(request_for(extent, into)); });
}

// A direct read fills whole blocks, for which a parcel leaves room.
DiskRequest Outgoing::request_for(uint32_t extent, Bytes into) const {
  return DiskRequest::read(fd_, {into.data(), round_up(into.size())}, into.size(), extent_offset(extent));
}

void Outgoing::show(uint32_t extent, ConstBytes bytes) {
  attempt([&] { pass_.see(extent_offset(extent), bytes); });
}

void Outgoing::digest_first(uint32_t extents, const std::stop_token& stop) {
  open();
  std::call_once(digested_, [&] {
    attempt([&] {
      const auto see = [this](uint32_t extent, ConstBytes bytes) { show(extent, bytes); };
      std::ranges::copy(digest_extents(fd_, std::min(size(), extent_offset(extents)), stop, see),
                        digests_.begin());
    });
  });
}

std::vector<ExtentRange> Outgoing::plan(const std::vector<Digest>& receiver_has) {
  if (failed_) return {};
  const uint32_t count = extent_count(size());
  if (receiver_has.empty() && !scanned_.sparse()) {
    planned_extents_ = count;
    planned_bytes_ = size();
    return count == 0 ? std::vector<ExtentRange>() : std::vector<ExtentRange>{{0, count}};
  }
  open();
  std::vector<ExtentRange> ranges;
  attempt([&] {
    ExtentRange data{0, scanned_.sparse() ? 0 : count};
    for (uint32_t extent = 0; extent < count; ++extent) {
      if (extent >= data.end) std::tie(data.begin, data.end) = next_data(fd_, size(), extent);
      const bool held = extent < receiver_has.size() && receiver_has[extent] != kHole;
      if (held ? digests_[extent] == receiver_has[extent] : extent < data.begin) continue;
      if (ranges.empty() || ranges.back().end != extent) ranges.push_back({extent, extent});
      ++ranges.back().end;
      ++planned_extents_;
      planned_bytes_ += extent_length(size(), extent);
    }
  });
  return failed_ ? std::vector<ExtentRange>() : ranges;
}

bool Outgoing::carried(uint32_t extent, const Digest& digest) {
  digests_[extent] = digest;
  return (carried_bytes_ += extent_length(size(), extent)) == planned_bytes_ && claim_report();
}

void Outgoing::report(Report& report, const std::stop_token& stop) {
  report.set_id(id_);
  open();
  attempt([&] {
    const Digest digest = file_digest(digests_, size());
    pass_.finish(fd_, size(), stop);
    file_->confirm_content(digest, stop);
    report.set_digest(std::string(as_text(digest)));
    report.set_extents_sent(planned_extents_);
    report.set_settled(file_->settled() || (tree_.is_watched(entry_) && !file_->may_be_mapped()));
  });
  if (!failed_) return;
  try {
    // A change to the file is the truer cause of a read that came up short.
    if (file_) file_->confirm_unchanged();
    const std::lock_guard lock(mutex_);
    describe(*error_, *report.mutable_fault());
  } catch (const Error& change) {
    describe(change, *report.mutable_fault());
  }
}

void send_reports(const OutgoingFiles& files, Conversation& conversation, const std::stop_token& stop) {
  pb::Message message;
  for (const std::shared_ptr<Outgoing>& file : files)
    file->report(*message.mutable_reports()->add_reports(), stop);
  // Work that was cut short says nothing about the file.
  if (!stop.stop_requested()) conversation.send(message);
}

void Dealer::add(const std::shared_ptr<Outgoing>& file, const std::vector<ExtentRange>& ranges) {
  const std::lock_guard lock(mutex_);
  for (const ExtentRange& range : ranges) waiting_.push_back({file, range});
}

Dealer::Hand Dealer::deal() {
  const std::lock_guard lock(mutex_);
  while (!waiting_.empty() && waiting_.front().file->failed()) waiting_.pop_front();
  if (waiting_.empty()) return {};
  ExtentRange& left = waiting_.front().extents;
  const uint32_t end = waiting_.front().file->wants_order() ? left.end : left.begin + kHandExtents;
  Hand hand{waiting_.front().file, {left.begin, std::min(left.end, end)}};
  left.begin = hand.extents.end;
  if (left.begin == left.end) waiting_.pop_front();
  return hand;
}

}  // namespace fw
