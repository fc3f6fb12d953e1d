#include "transfer/receive/planner.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "media/mhl/history.h"

namespace fw {
namespace {

constexpr size_t kLookGrain = 128;

Timestamp mtime_of(const OfferedEntry& entry) {
  return {entry.mtime_seconds(), entry.mtime_nanoseconds()};
}

std::optional<uint64_t> bytes_of(const OfferedEntry& entry) {
  return entry.type() == OfferedEntry::FILE ? std::optional(entry.size()) : std::nullopt;
}

bool is_link_to(const Folder& folder, const std::string& name, std::string_view target) {
  std::string found(target.size() + 1, '\0');
  return readlinkat(folder.fd(), name.c_str(), found.data(), found.size()) == std::ssize(target) &&
         found.starts_with(target);
}

}  // namespace

void validate(const pb::Offer& offer) {
  std::string_view folder;
  for (const OfferedEntry& entry : offer.entries()) {
    if (entry.has_folder()) folder = entry.folder();
    const bool valid = (!entry.has_folder() || is_plain_path(folder)) && is_plain_name(entry.name()) &&
                       OfferedEntry::Type_IsValid(entry.type()) && entry.size() <= kMostFileBytes &&
                       entry.mtime_nanoseconds() < 1'000'000'000 &&
                       (entry.type() != OfferedEntry::FILE || entry.identity().size() == sizeof(Digest)) &&
                       (entry.type() != OfferedEntry::LINK || link_stays_inside(folder, entry.link_target()));
    if (!valid)
      fail(Kind::protocol, "the sender offered entry {} with a bad name, link, size or time", entry.id());
  }
}

// An offered entry, beside what has its name now.
struct Planner::Candidate {
  const OfferedEntry* entry;
  std::shared_ptr<Folder> folder;  // Empty if it does not exist, and we are not to make it.
  std::optional<FileState> existing;
  std::optional<FileState> unfinished;
  bool vouched = false;
  std::optional<Error> error;
};

std::vector<Planner::Candidate> Planner::examine(const pb::Offer& offer, bool make_folders) {
  validate(offer);
  Destination& destination = context_.destination;
  std::vector<Candidate> candidates;
  std::string path;
  std::shared_ptr<Folder> folder;
  for (const OfferedEntry& entry : offer.entries()) {
    Candidate& candidate = candidates.emplace_back(Candidate{&entry});
    if (entry.has_folder()) std::tie(path, folder) = std::pair(entry.folder(), nullptr);
    try {
      if (entry.type() == OfferedEntry::FOLDER) {
        const std::string own = join_path(path, entry.name());
        make_folders ? destination.mirror(own, entry.mode(), mtime_of(entry)) : destination.find(own);
        continue;
      }
      if (!folder) folder = make_folders ? destination.make(path) : destination.find(path);
      candidate.folder = folder;
    } catch (const Error& error) {
      candidate.error = error;
    }
  }
  const auto may_exist = [](const Candidate& candidate) {
    return candidate.folder && !candidate.folder->fresh();
  };
  if (std::none_of(candidates.begin(), candidates.end(), may_exist)) return candidates;
  context_.helpers.quick.for_each(candidates.size(), kLookGrain, [&](size_t index) {
    Candidate& candidate = candidates[index];
    if (!may_exist(candidate)) return;
    const std::string& name = candidate.entry->name();
    try {
      candidate.existing = candidate.folder->find(name);
      if (candidate.entry->size() >= kResumableBytes)
        candidate.unfinished = candidate.folder->find(hidden_name_for(name));
    } catch (const Error& error) {
      candidate.error = error;
    }
  });
  return candidates;
}

uint64_t Planner::survey(const pb::Offer& offer) {
  uint64_t needed = 0;
  for (const Candidate& candidate : examine(offer, false)) {
    const OfferedEntry& entry = *candidate.entry;
    const bool same_size = candidate.existing && candidate.existing->size == entry.size();
    if (candidate.error || same_size || (candidate.existing && !context_.options.overwrite())) continue;
    const uint64_t whole = entry.has_allocated() ? entry.allocated() : round_up(entry.size());
    const uint64_t held = candidate.existing.value_or(FileState{}).allocated +
                          candidate.unfinished.value_or(FileState{}).allocated;
    needed += whole - std::min(whole, held);
  }
  return needed;
}

void Planner::plan(const pb::Offer& offer) {
  Register& files = context_.files;
  if (files.size() + offer.entries_size() > context_.window)
    fail(Kind::protocol, "the sender offered more than its window");
  for (const OfferedEntry& entry : offer.entries()) {
    if (entry.id() < next_id_) fail(Kind::protocol, "the sender offered entry {} out of order", entry.id());
    next_id_ = uint64_t{entry.id()} + 1;
  }
  context_.observer.on_offered(offer);
  entries_planned_ += offer.entries_size();
  std::vector<Candidate> candidates = examine(offer, !context_.options.dry_run());
  consult_ledger(candidates);
  for (const Candidate& candidate : candidates) {
    const OfferedEntry& entry = *candidate.entry;
    try {
      if (candidate.error) throw Error(*candidate.error);
      if (entry.type() == OfferedEntry::FILE) {
        plan_file(candidate);
      } else {
        files.settle(entry.id(), std::nullopt,
                     entry.type() == OfferedEntry::LINK ? plan_link(candidate) : Reply::LANDED);
      }
    } catch (const Error& error) {
      files.settle(entry.id(), bytes_of(entry), Reply::FAILED, &error);
    }
  }
  files.send_replies();
}

void Planner::consult_ledger(std::vector<Candidate>& candidates) {
  std::vector<Ledger::Question> questions;
  std::vector<Candidate*> asked;
  for (Candidate& candidate : candidates) {
    if (!candidate.existing || candidate.entry->type() != OfferedEntry::FILE) continue;
    if (context_.options.checksum() && !candidate.entry->landed_before()) continue;
    questions.push_back({*candidate.existing, sixteen_bytes(candidate.entry->identity())});
    asked.push_back(&candidate);
  }
  context_.ledger.ask(questions);
  for (size_t index = 0; index < asked.size(); ++index) asked[index]->vouched = questions[index].vouched;
}

void Planner::require_replaceable(const Candidate& candidate, std::string_view difference) const {
  if (S_ISDIR(candidate.existing->mode))
    fail(Kind::conflict, "the destination has a folder of this name; move it away");
  if (!context_.options.overwrite() && candidate.entry->name() == mhl::kChainName)
    fail(Kind::conflict, "the destination has another ASC MHL history; give --mhl to extend it");
  if (!context_.options.overwrite())
    fail(Kind::conflict, "the destination has {}; --overwrite replaces it", difference);
  // It may be a file that this very job landed, under a name that the volume does not tell from this one.
  if (!candidate.folder->has_exactly(candidate.entry->name())) {
    fail(Kind::conflict, "the volume does not tell this name from a similar one that it holds; rename one");
  }
}

Verdict Planner::plan_link(const Candidate& link) const {
  const OfferedEntry& entry = *link.entry;
  if (link.existing && is_link_to(*link.folder, entry.name(), entry.link_target())) return Reply::SKIPPED;
  if (link.existing) require_replaceable(link, "something else of this name");
  if (context_.options.dry_run()) return Reply::WOULD_SEND;
  const std::string name = link.existing ? random_hidden_name() : entry.name();
  const int folder = link.folder->fd();
  if (symlinkat(entry.link_target().c_str(), folder, name.c_str()) != 0) {
    // Another job may have just made the same link.
    if (errno == EEXIST && is_link_to(*link.folder, name, entry.link_target())) return Reply::SKIPPED;
    throw system_error(Kind::write_failed, "cannot make the link");
  }
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {entry.mtime_seconds(), entry.mtime_nanoseconds()}}};
  utimensat(folder, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  if (link.existing) link.folder->rename(name, entry.name(), true);
  return Reply::LANDED;
}

void Planner::plan_file(const Candidate& candidate) {
  const OfferedEntry& entry = *candidate.entry;
  const std::optional<FileState>& existing = candidate.existing;
  Register& files = context_.files;
  if (existing && as_text(existing->identity()) == entry.identity())
    fail(Kind::conflict,
         "the destination is the source itself, so this is no second copy; send it elsewhere");
  if (candidate.vouched) return files.settle(entry.id(), entry.size(), Reply::SKIPPED);
  const bool comparing = existing && S_ISREG(existing->mode) && existing->size == entry.size();
  if (existing && (!comparing || context_.options.overwrite())) {
    require_replaceable(candidate, S_ISREG(existing->mode)
                                       ? fmt::format("a file of this name with {}, not {}",
                                                     count_of(existing->size, "byte"), entry.size())
                                       : "something of this name that is not a file");
  }
  if (!comparing && context_.options.dry_run())
    return files.settle(entry.id(), entry.size(), Reply::WOULD_SEND);

  Target target{.folder = candidate.folder,
                .name = entry.name(),
                .size = entry.size(),
                .attributes = context_.destination.file_attributes(entry.mode(), mtime_of(entry)),
                .sparse = entry.has_allocated(),
                .replace = existing && context_.options.overwrite()};
  const auto file =
      std::make_shared<Incoming>(entry.id(), std::move(target), sixteen_bytes(entry.identity()), comparing);
  files.add(file);
  if (comparing) return start_comparing(file);
  if (candidate.unfinished) return committer_.resume_and_ask(file);
  files.reply(entry.id(), Reply::SEND);
}

void Planner::start_comparing(const std::shared_ptr<Incoming>& file) {
  context_.files.reply(file->id(), Reply::COMPARE);
  context_.helpers.reading.post([this, file] {
    try {
      if (file->adopt(StagedFile::existing(file->target(), context_.helpers.stop.get_token())))
        committer_.add(file);
    } catch (const std::exception& exception) {
      context_.files.fail(*file, {as_error(exception).kind(),
                                  fmt::format("the copy in the destination: {}", exception.what())});
    }
  });
}

}  // namespace fw
