#include "server/session/pull.h"

#include <sys/stat.h>

#include <future>

#include "media/frames/review.h"
#include "transfer/sealing.h"

namespace fw {
namespace {

constexpr std::chrono::milliseconds kAttendInterval{100};

// With the longest paths, a page still fits in one message.
constexpr int kPageItems = 256;

// Every name is tried against every pattern.
constexpr int kMostExcludes = 1000;
constexpr int64_t kMostHandles = 1'000'000;

std::vector<std::string> sources_of(const pb::Request& request) {
  std::vector<std::string> sources;
  for (const std::string& source : request.pull().sources()) {
    const std::string& path =
        sources.emplace_back(source.starts_with('/') ? source : join_path(request.folder(), source));
    if (path.size() > kMostPathBytes || path.find('\0') != std::string::npos)
      fail(Kind::refused, "a source's path is over {} bytes, or holds a NUL", kMostPathBytes);
  }
  return sources;
}

ScanOptions scan_options_of(const pb::Pull& order, SourceRoot volume) {
  ScanOptions options{.follow_links = order.follow_links(), .root = std::move(volume)};
  media::Selection& selection = options.selection;
  if (!order.frames().empty()) selection.frames = media::parse_range(order.frames());
  selection.handles = order.handles();
  if (selection.frames.has_value() == order.frames().empty() || selection.handles > kMostHandles)
    fail(Kind::protocol, "the client asked for a range that cannot be read");
  const auto too_long = [](const std::string& pattern) { return pattern.size() > kMostPathBytes; };
  if (order.excluded_size() > kMostExcludes || std::ranges::any_of(order.excluded(), too_long))
    fail(Kind::usage, "get takes at most {} patterns to exclude, of {} bytes each", kMostExcludes,
         kMostPathBytes);
  for (const std::string& pattern : order.excluded()) selection.excluded.add(pattern);
  return options;
}

ExamineOptions examine_options_of(const pb::Pull& order) {
  const ExamineOptions options{order.check_frames(), mhl::algorithm_named(order.hash()), order.manifest()};
  if (!options.hash && (options.manifest || !order.hash().empty()))
    fail(Kind::protocol, "the client named the unknown hash '{:.40}'", order.hash());
  return options;
}

class NoteWriter {
 public:
  explicit NoteWriter(Conversation& conversation) : conversation_(conversation) {}

  // With room for one more item.
  pb::Notes& page() {
    if (++items_ % kPageItems == 0) conversation_.send(std::exchange(message_, {}));
    return *message_.mutable_notes();
  }

  void errors(const std::vector<Problem>& problems) {
    for (const Problem& problem : problems) describe(problem, *page().add_errors());
  }
  void warnings(const std::vector<Problem>& problems) {
    for (const Problem& problem : problems) describe(problem, *page().add_warnings());
  }

  void finish() {
    message_.mutable_notes()->set_last(true);
    conversation_.send(message_);
  }

 private:
  static void describe(const Problem& problem, pb::Notes::Problem& note) {
    note.set_file(problem.file);
    note.set_kind(problem.kind);
    note.set_message(problem.message);
  }

  Conversation& conversation_;
  pb::Message message_;
  int items_ = 0;
};

}  // namespace

Pull::Pull(const pb::Request& request, SourceRoot volume, Conversation& conversation, Admission::Place& place,
           Account& account)
    : order_(request.pull()), conversation_(conversation), place_(place), account_(account) {
  const ScanOptions options = scan_options_of(order_, std::move(volume));
  attend([&](const std::stop_token& stop) {
    tree_ = scan(sources_of(request), options, stop);
    examiner_.emplace(tree_, examine_options_of(order_), stop);
  });
  account_.set_totals(tree_.files, tree_.bytes);
}

bool Pull::run(LaneSet& lanes) {
  tell_contents();
  lanes.client_sends = false;
  lanes.gauges->on_sent = [&account = account_](uint64_t bytes) { account.on_written(bytes); };
  SendJob job(*examiner_, *this, order_.check_space());
  job.limit_descriptors(place_.descriptors());
  job.run(conversation_, lanes);
  attend([this](const std::stop_token& stop) { examiner_->check_the_rest(stop); });
  tell_findings(job);
  return !some_failed_ && tree_.problems.empty() && examiner_->histories().missing().empty();
}

void Pull::on_settled(uint32_t id, Outcome outcome, const Error* error) {
  some_failed_ |= outcome == Outcome::failed;
  const SourceEntry& entry = tree_.entries[id];
  if (!S_ISREG(entry.state.mode)) return;
  const Verdict verdict = outcome == Outcome::sent      ? Reply::LANDED
                          : outcome == Outcome::skipped ? Reply::SKIPPED
                          : outcome == Outcome::failed  ? Reply::FAILED
                                                        : Reply::WOULD_SEND;
  account_.on_settled(verdict, entry.state.size, error);
  if (outcome == Outcome::sent) account_.on_landed(entry.name);
}

// Long work on the disk is no stall, and stops if the client leaves.
void Pull::attend(const std::function<void(const std::stop_token&)>& work) {
  std::packaged_task<void(const std::stop_token&)> task(work);
  std::future<void> done = task.get_future();
  const std::jthread worker(std::move(task));
  while (done.wait_for(kAttendInterval) != std::future_status::ready) {
    place_.note_progress();
    conversation_.expect_silence();
  }
  done.get();
}

void Pull::tell_contents() {
  NoteWriter notes(conversation_);
  notes.errors(tree_.problems);
  notes.errors(examiner_->histories().missing());
  pb::Notes::Totals totals;
  totals.set_entries(tree_.entries.size());
  totals.set_files(tree_.files);
  totals.set_bytes(tree_.bytes);
  totals.set_failed_files(tree_.failed_files);
  for (const media::Clip& clip : tree_.clips) {
    notes.warnings(media::fold_gaps(clip));
    const std::vector<media::Frame>& frames = clip.sequence.frames;
    if (frames.empty()) continue;
    pb::Notes::Clip& note = *notes.page().add_clips();
    note.set_first_id(frames.front().file);
    note.set_count(frames.size());
    note.set_prefix(clip.sequence.shape.prefix);
    note.set_suffix(clip.sequence.shape.suffix);
    note.set_padding(clip.sequence.shape.padding);
    note.set_is_still(clip.is_still);
    note.set_has_range(clip.has_range);
    if (clip.is_still) continue;
    totals.set_frames(totals.frames() + frames.size());
    for (const media::Frame frame : frames)
      totals.set_frame_bytes(totals.frame_bytes() + tree_.entries[frame.file].state.size);
  }
  *notes.page().mutable_totals() = totals;
  notes.finish();
}

void Pull::tell_findings(const SendJob& job) {
  NoteWriter notes(conversation_);
  if (order_.manifest() && !job.sealed()) notes.warnings({not_sealed()});
  for (const media::Clip& clip : tree_.clips)
    notes.warnings(media::fold_findings(clip, media::review(clip, examiner_->facts())));
  for (uint32_t id = 0; order_.tell_hashes() && id < tree_.entries.size(); ++id) {
    const mhl::Hashes& hashes = examiner_->hashed(id).hashes;
    if (!hashes.empty()) (*notes.page().mutable_hashes())[id] = hashes.front().text;
  }
  notes.finish();
}

}  // namespace fw
