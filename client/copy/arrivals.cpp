#include "client/copy/arrivals.h"

#include <sys/stat.h>

#include "media/names/pattern.h"
#include "storage/destination.h"

namespace fw {
namespace {

Problem problem_from(const pb::Notes::Problem& note) {
  return {note.file(), note.kind(), note.message()};
}

uint32_t mode_of(const OfferedEntry& entry) {
  return entry.type() == OfferedEntry::FILE   ? S_IFREG
         : entry.type() == OfferedEntry::LINK ? S_IFLNK
                                              : S_IFDIR;
}

}  // namespace

Arrivals::Arrivals(const pb::Pull& order, const std::string& volume, std::string folder, Summary& summary)
    : order_(order), folder_(std::move(folder)), summary_(summary) {
  for (const std::string& source : order.sources()) {
    const std::string name =
        source.empty() ? volume : split_path(source.substr(0, source.find_last_not_of('/') + 1)).second;
    wants_any_name_ |= name.empty() || name == "." || name == "..";
    wanted_names_.insert(name);
    for (const std::string& view : media::expand_views(name)) {
      if (media::is_pattern(view)) wanted_patterns_.push_back(view);
      wanted_names_.insert(view);
    }
  }
}

void Arrivals::begin_session() {
  const std::lock_guard lock(mutex_);
  for (uint32_t id = 0; id < now_.verdicts.size(); ++id) {
    if (now_.verdicts[id] == Reply::LANDED) landed_earlier_.insert(now_.tree.remote_path(id));
  }
  now_ = {};
  summary_.sent = summary_.skipped = summary_.failed = summary_.frames_sent = summary_.would_send_bytes = 0;
  summary_.would_send.clear();
  summary_.forget_errors();
}

void Arrivals::take(const pb::Notes& notes) {
  const std::lock_guard lock(mutex_);
  for (const pb::Notes::Problem& note : notes.errors()) summary_.error(problem_from(note));
  now_.errors_told += notes.errors_size();
  for (const pb::Notes::Problem& note : notes.warnings()) summary_.warn(problem_from(note));
  for (const pb::Notes::Clip& clip : notes.clips()) now_.clips[clip.first_id()] = clip;
  for (const auto& [id, text] : notes.hashes()) now_.hashes[id] = text;
  if (std::max({now_.clips.size(), now_.hashes.size(), now_.errors_told}) > kMostEntries)
    fail(Kind::protocol, "the service told of more than a job can hold");
  if (!notes.has_totals()) return;
  const pb::Notes::Totals& totals = now_.totals = notes.totals();
  summary_.total = totals.files() + totals.failed_files();
  summary_.failed += totals.failed_files();
  now_.progress = {.files = totals.files(),
                   .bytes = totals.bytes(),
                   .frames = totals.frames(),
                   .frame_bytes = totals.frame_bytes()};
}

void Arrivals::warn(const pb::Fault& fault) {
  const std::lock_guard lock(mutex_);
  summary_.warn({"", fault.kind(), fault.message()});
}

void Arrivals::require_accounted_for(const pb::Tally& tally) {
  const std::lock_guard lock(mutex_);
  const bool whole = tally.failed() == 0 && now_.errors_told == 0;
  if (now_.tree.entries.size() != now_.totals.entries() || now_.progress.files_done != now_.totals.files() ||
      std::max(tally.scan_errors(), now_.totals.failed_files()) > now_.errors_told ||
      (order_.manifest() && whole && !now_.sealed)) {
    fail(Kind::protocol, "the service closed the job without doing all that it had announced");
  }
}

ProgressSample Arrivals::sample() {
  const std::lock_guard lock(mutex_);
  return now_.progress;
}

// Otherwise a get of one shot into a home folder would let the service put anything there.
void Arrivals::require_asked_for(const std::string& top_name) {
  if (wants_any_name_ || wanted_names_.contains(top_name)) return;
  if (last_match_ && last_match_->frame_of(top_name)) return;
  const std::array<std::string_view, 1> names{top_name};
  for (const std::string& pattern : wanted_patterns_) {
    if (const std::optional<media::Match> match = media::match_pattern(pattern, names)) {
      last_match_ = match->sequence.shape;
      return;
    }
  }
  fail(Kind::protocol, "the service offered '{}', which was not asked for", top_name);
}

void Arrivals::on_offered(const pb::Offer& offer) {
  const std::lock_guard lock(mutex_);
  SourceTree& tree = now_.tree;
  const std::string* folder = &OfferedEntry::default_instance().folder();
  for (const OfferedEntry& entry : offer.entries()) {
    if (entry.id() != tree.entries.size() || entry.id() >= std::min(now_.totals.entries(), kMostEntries))
      fail(Kind::protocol, "the service offered entry {}, which it had not announced", entry.id());
    if (entry.has_folder()) folder = &entry.folder();
    require_asked_for(folder->empty() ? entry.name() : folder->substr(0, folder->find('/')));
    if (tree.folders.empty() || tree.folders.back().remote != *folder)
      tree.folders.push_back({join_path(folder_, *folder), *folder});
    const FileState state{.size = entry.type() == OfferedEntry::FILE ? entry.size() : 0,
                          .mode = mode_of(entry)};
    tree.entries.push_back({entry.name(), static_cast<uint32_t>(tree.folders.size() - 1), state});
    now_.verdicts.push_back(Reply::SEND);
  }
}

void Arrivals::on_resumed(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  now_.progress.bytes_done += bytes;
}

void Arrivals::on_written(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  now_.progress.bytes_done += bytes;
  summary_.bytes_sent += bytes;
}

bool Arrivals::is_in_sequence(uint32_t id) const {
  auto found = now_.clips.upper_bound(id);
  if (found == now_.clips.begin()) return false;
  const pb::Notes::Clip& clip = (--found)->second;
  return !clip.is_still() && id - clip.first_id() < clip.count();
}

void Arrivals::on_entry_settled(uint32_t id, Verdict verdict, const Error* error) {
  const std::lock_guard lock(mutex_);
  const SourceTree& tree = now_.tree;
  const FileState& state = tree.entries.at(id).state;
  now_.verdicts[id] = verdict;
  if (error != nullptr) summary_.error(problem_with(tree.local_path(id), *error));
  const bool is_frame = is_in_sequence(id);
  if (is_frame) ++now_.progress.frames_done;
  if (!S_ISREG(state.mode)) return;
  ++now_.progress.files_done;
  if (verdict != Reply::LANDED) now_.progress.bytes_done += state.size;
  if (verdict == Reply::LANDED ||
      (verdict == Reply::SKIPPED && landed_earlier_.contains(tree.remote_path(id)))) {
    ++summary_.sent;
    if (is_frame) ++summary_.frames_sent;
  } else if (verdict == Reply::WOULD_SEND) {
    summary_.would_send.push_back(tree.local_path(id));
    summary_.would_send_bytes += state.size;
  } else {
    ++(verdict == Reply::SKIPPED ? summary_.skipped : summary_.failed);
  }
}

void Arrivals::on_sealed(const mhl::Sealed& sealed) {
  const std::lock_guard lock(mutex_);
  now_.sealed = true;
  summary_.generations = sealed.generations;
  for (const Problem& problem : sealed.errors) summary_.error(problem);
}

media::Clip Arrivals::clip_from(const pb::Notes::Clip& note) const {
  const SourceTree& tree = now_.tree;
  media::Sequence sequence{{note.prefix(), note.suffix(), std::min<size_t>(note.padding(), kMostNameBytes)},
                           {}};
  std::vector<media::Frame>& frames = sequence.frames;
  for (size_t id = note.first_id();
       id < std::min(tree.entries.size(), size_t{note.first_id()} + note.count()); ++id) {
    const std::optional<int64_t> number =
        note.is_still() ? 0 : sequence.shape.frame_of(tree.entries[id].name);
    if (number && (frames.empty() || *number > frames.back().number)) frames.push_back({*number, id});
  }
  const std::string& folder = tree.folders[tree.entries[note.first_id()].folder].remote;
  media::Clip clip = media::select_frames(media::shown_folder(folder), std::move(sequence), std::nullopt, 0);
  clip.is_still = note.is_still();
  // A range with frames missing is refused, so these gaps were asked for.
  if (note.has_range()) clip.missing.clear();
  return clip;
}

Examiner Arrivals::examine(const std::stop_token& stop) {
  const std::lock_guard lock(mutex_);
  SourceTree& tree = now_.tree;
  tree.files = now_.totals.files();
  tree.bytes = now_.totals.bytes();
  for (const auto& [first_id, note] : now_.clips) {
    if (first_id < tree.entries.size()) tree.clips.push_back(clip_from(note));
  }
  const mhl::Algorithm algorithm = mhl::algorithm_named(order_.hash()).value_or(mhl::Algorithm::xxh64);
  Examiner examiner(tree, {.check_frames = order_.check_frames(), .hash = algorithm}, stop);
  for (uint32_t id = 0; id < tree.entries.size(); ++id) {
    const uint64_t size = tree.entries[id].state.size;
    if (now_.verdicts[id] == Reply::LANDED || now_.verdicts[id] == Reply::SKIPPED) {
      examiner.arrived(id);
    } else if (id < examiner.facts().size()) {
      // Whatever has its name here is not this frame.
      examiner.facts()[id] = {.checked = true, .fault = media::Fault::unreadable, .size = size};
    }
    const auto text = now_.hashes.find(id);
    if (text == now_.hashes.end()) continue;
    if (const auto hash = mhl::Hash::parse(algorithm, text->second)) examiner.adopt(id, {size, {*hash}});
  }
  examiner.check_the_rest(stop);
  return examiner;
}

}  // namespace fw
