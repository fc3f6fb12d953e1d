#include "transfer/send/follower.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>

#include "base/random.h"
#include "base/text.h"
#include "transfer/send/session.h"

namespace fw {
namespace {

// Looking, since inotify does not see what other hosts write to NFS. A frame must stay the same from one look
// until just before the next.
constexpr std::chrono::milliseconds kSettleTime{300};

// A file system that stamps whole seconds cannot show a change sooner.
constexpr int64_t kCoarseSettleSeconds = 2;

// A compressing file system makes holes of black, so they cannot hold a frame back for ever.
constexpr int64_t kHolesSettleSeconds = 60;

// Frames that have not gone, since nothing could show them whole, must be quiet this long before the job
// ends.
constexpr std::chrono::seconds kUnprovenSettleTime{5};

// For a job that was given no other way to end.
constexpr double kDefaultIdleSeconds = 600;

Fd open_source(const SourceTree& tree, uint32_t id) {
  return Fd(open(tree.local_path(id).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

bool is_open_for_writing(const SourceTree& tree, uint32_t id) {
  const Fd file = open_source(tree, id);
  return file && is_being_written(file.get()) == true;
}

// Empty if it is whole, as far as anything can show.
std::string why_unfinished(const SourceEntry& entry, int fd, bool is_frame) {
  if (is_being_written(fd) == true) return "a program still has it open for writing";
  if (!is_frame) return {};
  // Some writers set the size first, and then the length proves nothing.
  const off_t hole = lseek(fd, 0, SEEK_HOLE);
  if (hole >= 0 && static_cast<uint64_t>(hole) < entry.state.size &&
      time(nullptr) - entry.state.ctime.seconds < kHolesSettleSeconds) {
    return "part of it has not been written";
  }
  const media::FrameFacts facts = media::check_frame(entry.name, {}, entry.state.size, fd);
  return facts.fault == media::Fault::none ? "" : fmt::format("{}: {}", name_of(facts.fault), facts.detail);
}

bool is_finished_frame(const SourceTree& tree, uint32_t id) {
  const SourceEntry& entry = tree.entries[id];
  const FileState& seen = entry.state;
  if (seen.size == 0 || !media::has_known_structure(entry.name)) return false;
  if (seen.ctime.nanoseconds == 0 && std::abs(time(nullptr) - seen.ctime.seconds) <= kCoarseSettleSeconds)
    return false;
  const Fd file = open_source(tree, id);
  const std::optional<FileState> now = file ? state_of(file.get()) : std::nullopt;
  if (!now || !now->unchanged_since(seen)) return false;
  return why_unfinished(entry, file.get(), true).empty();
}

Digest fingerprint_of(const SourceTree& tree) {
  std::string identities;
  for (const SourceEntry& entry : tree.entries) {
    if (S_ISREG(entry.state.mode)) identities += as_text(entry.state.identity());
  }
  return digest_of(identities);
}

std::vector<bool> frames_of(const SourceTree& tree) {
  std::vector<bool> is_frame(tree.entries.size());
  for (const media::Clip& clip : tree.clips) {
    for (const media::Frame frame : clip.sequence.frames)
      is_frame[frame.file] = S_ISREG(tree.entries[frame.file].state.mode);
  }
  return is_frame;
}

}  // namespace

struct Follower::Batch {
  Batch(SourceTree frames, Follower& follower)
      : tree(std::move(frames)),
        examiner(tree, {.check_frames = false}, follower.stop_),
        job(examiner, follower, false, follower.progress_),
        left(tree.entries.size()),
        settled(left) {}

  const SourceTree tree;
  Examiner examiner;
  SendJob job;
  size_t left;
  std::vector<uint8_t> settled;
};

Follower::Follower(std::vector<std::string> sources, ScanOptions scan_options, FollowOptions options,
                   std::function<void(const Problem&)> complain, std::stop_token stop)
    : sources_(std::move(sources)),
      scan_options_(std::move(scan_options)),
      options_(std::move(options)),
      complain_(std::move(complain)),
      stop_(std::move(stop)) {
  scan_options_.still_arriving = true;
  watch_.since = time(nullptr) - kCoarseSettleSeconds - 1;
  fill_random(watch_.salt);
  look();
}

void Follower::run(Conversation& conversation, LaneSet& lanes) {
  conversation_ = &conversation;
  SendSession::run(conversation, lanes, *progress_, [this](SendSession& session) {
    while (const std::shared_ptr<SendJob> batch = next_batch()) session.carry(batch);
  });
}

Follower::Status Follower::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

std::shared_ptr<SendJob> Follower::next_batch() {
  progress_->awaits_writer = true;
  // A batch that a broken session left unfinished comes first.
  while (!over_ && (!batch_ || batch_->left == 0)) {
    // A long sequence is looked at for no more than half of the time.
    conversation_->expect_silence(seen_at_ + std::max<Clock::duration>(kSettleTime, look_time_));
    SourceTree frames;
    for (const uint32_t id : finished_frames()) frames.entries.push_back(seen_.entries[id]);
    if (!frames.entries.empty()) {
      frames.folders = seen_.folders;
      frames.shared_reads = seen_.shared_reads;
      frames.watch = watch_;
      batch_ = std::make_shared<Batch>(std::move(frames), *this);
    }
    const Digest before = fingerprint_;
    look();
    update_playable();
    if (batch_ && batch_->left > 0) break;
    over_ = is_over(fingerprint_ != before);
    const std::lock_guard lock(mutex_);
    ++status_.idle_looks;
  }
  progress_->awaits_writer = over_;
  return over_ ? nullptr : std::shared_ptr<SendJob>(batch_, &batch_->job);
}

void Follower::look() {
  const Deadline started = Clock::now();
  ScanOptions options = scan_options_;
  // What changes after it has landed is found by the final scan.
  options.known = [this](const std::string& path) -> const FileState* {
    const auto found = tried_.find(path);
    return found != tried_.end() && found->second.outcome != Outcome::failed ? &found->second.state : nullptr;
  };
  try {
    seen_ = scan(sources_, options, stop_);
  } catch (const Error& error) {
    // A file server may be away for a moment. If it stays away, the final scan says so.
    if (error.kind() != Kind::refused || conversation_ == nullptr) throw;
  }
  playable_frames_ = 0;
  const Digest fingerprint = fingerprint_of(seen_);
  seen_at_ = Clock::now();
  look_time_ = seen_at_ - started;
  if (std::exchange(fingerprint_, fingerprint) != fingerprint) changed_at_ = seen_at_;
}

const Follower::Tried* Follower::tried(const SourceTree& tree, uint32_t id) const {
  const auto found = tried_.find(tree.local_path(id));
  return found != tried_.end() && found->second.state.unchanged_since(tree.entries[id].state) ? &found->second
                                                                                              : nullptr;
}

std::vector<uint32_t> Follower::finished_frames() {
  std::vector<uint32_t> finished;
  for (const media::Clip& clip : seen_.clips) {
    // The first frame in a folder looks like a still, and may lie outside the range.
    if (clip.is_still && scan_options_.selection.frames) continue;
    for (const media::Frame frame : clip.sequence.frames) {
      const auto id = static_cast<uint32_t>(frame.file);
      if (S_ISREG(seen_.entries[id].state.mode) && tried(seen_, id) == nullptr &&
          is_finished_frame(seen_, id))
        finished.push_back(id);
    }
  }
  return finished;
}

bool Follower::range_is_complete() const {
  bool any = false;
  for (const media::Clip& clip : seen_.clips) {
    if (!clip.has_range) continue;
    any = true;
    const auto awaited = [&](media::Frame frame) {
      const SourceEntry& entry = seen_.entries[frame.file];
      if (!S_ISREG(entry.state.mode) || tried(seen_, frame.file) != nullptr) return false;
      const Fd file = open_source(seen_, frame.file);
      return file && !why_unfinished(entry, file.get(), true).empty();
    };
    if (!clip.missing.empty() ||
        std::any_of(clip.sequence.frames.begin(), clip.sequence.frames.end(), awaited))
      return false;
  }
  return any && seen_.unmatched.empty();
}

bool Follower::is_over(bool changed) {
  // The marker counts from the look after it, which sees all that was written before it.
  const bool marked =
      std::exchange(marker_seen_, !options_.marker.empty() && access(options_.marker.c_str(), F_OK) == 0);
  const bool has_range = std::any_of(seen_.clips.begin(), seen_.clips.end(),
                                     [](const media::Clip& clip) { return clip.has_range; });
  const bool has_end =
      has_range || !options_.marker.empty() || scan_options_.selection.frames || !seen_.unmatched.empty();
  const double idle_limit = options_.idle_seconds > 0 ? options_.idle_seconds
                            : has_end                 ? HUGE_VAL
                                                      : kDefaultIdleSeconds;
  if (std::chrono::duration<double>(seen_at_ - changed_at_).count() >= idle_limit) return true;
  if (changed || !(marked || (options_.marker.empty() && range_is_complete()))) return false;
  const std::vector<bool> is_frame = frames_of(seen_);
  for (uint32_t id = 0; id < seen_.entries.size(); ++id) {
    if (!S_ISREG(seen_.entries[id].state.mode) || tried(seen_, id) != nullptr) continue;
    if (is_open_for_writing(seen_, id) || (is_frame[id] && seen_at_ - changed_at_ < kUnprovenSettleTime))
      return false;
  }
  return true;
}

void Follower::on_settled(uint32_t id, Outcome outcome, const Error* error) {
  // One that landed can still fail, when a new session offers it again.
  batch_->left -= std::exchange(batch_->settled[id], 1) == 0 ? 1 : 0;
  const std::string path = batch_->tree.local_path(id);
  // A frame that its writer took up again is simply not finished.
  if (error != nullptr && error->kind() == Kind::changed) return;
  tried_[path] = {batch_->tree.entries[id].state, outcome};
  if (error != nullptr) return complain_(problem_with(path, *error));
  {
    const std::lock_guard lock(mutex_);
    ++status_.frames;
  }
  update_playable();
}

// Of the first sequence: how far it can be played from its start, with what has landed.
void Follower::update_playable() {
  const auto clip = std::find_if(seen_.clips.begin(), seen_.clips.end(),
                                 [](const media::Clip& one) { return !one.is_still; });
  if (clip == seen_.clips.end()) return;
  const std::vector<media::Frame>& frames = clip->sequence.frames;
  const int64_t first_gap = clip->missing.empty() ? INT64_MAX : clip->missing.front().first;
  size_t count = playable_frames_;
  for (; count < frames.size() && frames[count].number < first_gap; ++count) {
    const Tried* landed = tried(seen_, frames[count].file);
    if (landed == nullptr || landed->outcome == Outcome::failed) break;
  }
  playable_frames_ = count;
  const std::optional<int64_t> through = count == 0 ? std::nullopt : std::optional(frames[count - 1].number);
  const std::lock_guard lock(mutex_);
  if (std::exchange(status_.playable_through, through) == through || !through) return;
  pb::Message message;
  message.set_playable_through(*through);
  conversation_->send(message);
}

SourceTree Follower::final_tree() const {
  SourceTree tree = scan(sources_, scan_options_, stop_);
  tree.watch = watch_;
  std::vector<Problem>& problems = tree.problems;
  problems.insert(problems.end(), tree.unmatched.begin(), tree.unmatched.end());
  for (const media::Clip& clip : tree.clips) {
    if (!clip.has_range || clip.missing.empty()) continue;
    const std::string text =
        fmt::format("{} of the range never came: {}", count_of(media::count_frames(clip.missing), "frame"),
                    media::format_range(clip.missing));
    problems.push_back(problem_with(clip.pattern(), {Kind::unreadable, text}));
  }
  if (!options_.marker.empty() && !marker_seen_) {
    problems.push_back(problem_with(
        options_.marker, {Kind::unreadable, "the marker did not appear before the idle time ran out"}));
  }
  return tree;
}

void Follower::hand_over(const SourceTree& tree, SendJob& job) const {
  const std::vector<bool> is_frame = frames_of(tree);
  for (uint32_t id = 0; id < tree.entries.size(); ++id) {
    if (!S_ISREG(tree.entries[id].state.mode)) continue;
    if (const Tried* earlier = tried(tree, id); earlier != nullptr && earlier->outcome != Outcome::failed) {
      if (earlier->outcome == Outcome::sent) job.count_as_sent(id);
      continue;
    }
    const Fd file = open_source(tree, id);
    const std::string why = file ? why_unfinished(tree.entries[id], file.get(), is_frame[id]) : "";
    if (why.empty()) continue;
    const Error error(
        Kind::changed,
        fmt::format("it was never finished ({}), so it was held back; without --follow it is sent as it is",
                    why));
    job.record(id, Outcome::failed, &error);
  }
}

}  // namespace fw
