#include "media/mhl/seal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <deque>
#include <thread>

#include "base/signals.h"
#include "base/text.h"
#include "base/write.h"
#include "media/markup.h"
#include "storage/staged_file.h"

namespace fw::mhl {
namespace {

// One history while its folder is being walked.
struct OpenHistory {
  std::string folder;
  History history;
  Manifest next;
  Fd lock;
};

// A copy's history is its source's, perhaps with more generations.
std::vector<Link> longer_chain(std::vector<Link> here, const std::vector<Link>& source) {
  const auto [ours, theirs] = std::mismatch(here.begin(), here.end(), source.begin(), source.end());
  if (theirs == source.end()) return here;
  if (ours == here.end()) return source;
  fail(Kind::conflict,
       "the destination has the generation {} where the source has {}; send to another folder", ours->path,
       theirs->path);
}

// Two jobs must not both write the next generation. A volume with no locks gives no such protection.
void lock(int history_folder, const std::stop_token& stop) {
  while (flock(history_folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw_if_interrupted(stop);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

// The histories above a root, by their paths from the top of the volume.
struct Above {
  std::optional<std::string> read_from;  // The root's parent.
  std::deque<History> histories;
  Enclosing enclosing;
  uint64_t memory_left = kServiceAllowance.memory;
};

class Sealer {
 public:
  Sealer(Destination& destination, const SealOrder& order, std::stop_token stop)
      : destination_(destination), order_(order), stop_(std::move(stop)) {}

  Sealed run() {
    for (const std::string& root : order_.roots) {
      if (walked_.contains(root)) continue;
      try {
        const std::shared_ptr<Folder> folder = destination_.make(root);
        read_histories_above(folder->fd(), join_path(destination_.base(), root));
        walk(folder->fd(), root, nullptr);
      } catch (const Error& error) {
        if (error.kind() == Kind::interrupted) throw;
        result_.errors.push_back({join_path(root, kHistoryFolder), std::string(name_of(error.kind())),
                                  fmt::format("no generation was added: {}", error.what())});
        enclosing_ = {};
      }
    }
    return std::move(result_);
  }

 private:
  // Whether the folder holds anything of the job's.
  bool is_touched(const std::string& folder) const {
    const std::string prefix = folder + '/';
    const auto has_below = [&](const auto& by_path) {
      const auto next = by_path.lower_bound(prefix);
      return next != by_path.end() && next->first.starts_with(prefix);
    };
    const auto root = order_.roots.lower_bound(prefix);
    return folder.empty() || order_.roots.contains(folder) || order_.chains.contains(folder) ||
           (root != order_.roots.end() && root->starts_with(prefix)) || has_below(order_.files) ||
           has_below(order_.chains);
  }

  // They get no generation, but what they expect of a file still holds. `rooted` is from the top of the
  // volume and passes through no link, so each of its names is one step up.
  void read_histories_above(int folder, std::string rooted) {
    const std::string parent = rooted.empty() ? "/" : split_path(rooted).first;
    if (above_.read_from == parent) return;
    above_ = {};
    for (Fd step; !rooted.empty();) {
      rooted = split_path(rooted).first;
      step = open_subfolder(step ? step.get() : folder, "..");
      if (!step) fail(Kind::write_failed, "its folder was removed during the job");
      const Fd history_folder = open_subfolder(step.get(), kHistoryFolder);
      if (!history_folder) continue;
      History& history =
          above_.histories.emplace_back(Allowance{kServiceAllowance.file_bytes, above_.memory_left});
      try {
        history.add_generations(history_folder.get(), read_chain(history_folder.get()));
      } catch (const Error& error) {
        fail(error.kind(), "in the volume's history '{}', {}", join_path(rooted, kHistoryFolder),
             error.what());
      }
      above_.memory_left = history.memory_left();
      above_.enclosing.enter(rooted, history);
    }
    above_.read_from = parent;
  }

  std::unique_ptr<OpenHistory> open_history(int folder, const std::string& path, const OpenHistory* parent) {
    const auto of_source = order_.chains.find(path);
    if (order_.roots.contains(path)) destination_.make(join_path(path, kHistoryFolder));
    Fd history_folder = open_subfolder(folder, kHistoryFolder);
    if (!history_folder) return nullptr;
    lock(history_folder.get(), stop_);
    std::vector<Link> chain = read_chain(history_folder.get());
    if (of_source != order_.chains.end()) chain = longer_chain(std::move(chain), of_source->second);
    auto open = std::make_unique<OpenHistory>();
    open->folder = path;
    open->history = History({kServiceAllowance.file_bytes,
                             parent != nullptr ? parent->history.memory_left() : above_.memory_left});
    open->history.add_generations(history_folder.get(), chain);
    open->lock = std::move(history_folder);
    return open;
  }

  // Gives the folder's hashes if those of all its children are known.
  std::optional<FolderHash> walk(int folder, const std::string& path, OpenHistory* parent) {
    if (path.size() > kMostPathBytes) return std::nullopt;
    walked_.insert(path);
    const bool touched = is_touched(path);
    const std::unique_ptr<OpenHistory> own = open_history(folder, path, parent);
    OpenHistory* const nearest = own ? own.get() : parent;
    if (nearest == nullptr) fail(Kind::write_failed, "its folder was removed during the job");
    if (own) {
      enclosing_.enter(path, own->history);
      media::IgnoreList ignored = own->history.ignored();
      for (const std::string& pattern :
           parent != nullptr ? parent->next.ignored : std::vector<std::string>()) {
        // A pattern with a slash inside it would mean another place here.
        if (pattern.find('/') >= pattern.size() - 1) ignored.add(pattern);
      }
      own->next.ignored = ignored.patterns();
    }

    std::vector<std::string> names = list_names(folder, Kind::unreadable);
    std::sort(names.begin(), names.end());
    FolderHasher hasher(order_.algorithm);
    bool complete = true;
    for (auto name = names.begin(); name != names.end() && (complete || touched); ++name) {
      complete &= visit(folder, join_path(path, *name), *name, *nearest, hasher);
    }
    std::optional<FolderHash> hash = complete ? std::optional(hasher.finish()) : std::nullopt;

    if (own) {
      enclosing_.leave();
      own->next.root_hash = hash;
      std::vector<Link> chain = own->history.generations();
      if (touched) {
        write_generation(*own, chain);
        check(fsync(folder), Kind::write_failed, "cannot flush the folder");
      }
      if (parent != nullptr && !chain.empty()) {
        const std::string manifest = join_path(join_path(path, kHistoryFolder), chain.back().path);
        parent->next.links.push_back({path_below(parent->folder, manifest), chain.back().c4});
      }
    }
    return hash;
  }

  // Returns false if the child's hash is needed and not known.
  bool visit(int folder, const std::string& path, const std::string& name, OpenHistory& nearest,
             FolderHasher& hasher) {
    throw_if_interrupted(stop_);
    const std::optional<FileState> state = state_of(folder, name.c_str(), AT_SYMLINK_NOFOLLOW);
    if (!state || is_hidden_name(name) || enclosing_.ignores(path, S_ISDIR(state->mode))) return true;
    if (!media::fits_in_xml(name) || !reads_back(name)) return false;
    Record record{.path = path_below(nearest.folder, path), .mtime = state->mtime.seconds};

    if (S_ISDIR(state->mode)) {
      const Fd child = open_subfolder(folder, name);
      record.is_folder = true;
      record.folder_hash = child ? walk(child.get(), path, &nearest) : std::nullopt;
      if (!record.folder_hash) return false;
      hasher.add(name, *record.folder_hash);
      if (is_touched(nearest.folder)) nearest.next.records.push_back(std::move(record));
      return true;
    }

    const Expectations own = nearest.history.find(record.path);
    const Hashes* hashes = own.empty() ? nullptr : &own[0]->hashes;
    if (const auto sent = order_.files.find(path); sent != order_.files.end()) {
      // A link is listed as the file that it leads to, which is never read here.
      if (!S_ISLNK(state->mode))
        require_as_sent(S_ISREG(state->mode) && state->size == sent->second.size, path);
      hashes = &sent->second.hashes;
      record.size = sent->second.size;
      record.hashes = *hashes;
      if (!own.empty() && !own[0]->only_failed) record.action = Action::verified;
      compare(folder, name, path, record);
      nearest.next.records.push_back(std::move(record));
    }
    const Hash* hash = hashes != nullptr ? find_hash(*hashes, order_.algorithm) : nullptr;
    if (hash != nullptr) hasher.add(name, {*hash, *hash});
    return hash != nullptr || !S_ISREG(state->mode);
  }

  static void require_as_sent(bool same, const std::string& path) {
    if (!same)
      fail(Kind::mismatch, "'{}' at the destination is not the file that was sent; send it again", path);
  }

  void compare(int folder, const std::string& name, const std::string& path, Record& record) {
    Expectations all = enclosing_.find(path);
    for (const Expected* expected : above_.enclosing.find(join_path(destination_.base(), path)))
      all.push_back(expected);
    // A new algorithm counts only beside an old one that still holds. The sender cannot know of one that only
    // a history here uses, so then the file is read here.
    Expectations unmet = all;
    std::erase_if(unmet, [&](const Expected* expected) {
      return expected->hashes.empty() ||
             std::any_of(expected->hashes.begin(), expected->hashes.end(),
                         [&](const Hash& hash) { return find_hash(record.hashes, hash.algorithm); });
    });
    if (!unmet.empty()) add_hashes(folder, name, path, unmet, record);
    if (difference(all, record.size.value_or(0), record.hashes)) {
      record.action = Action::failed;
      result_.errors.push_back(
          {path, std::string(name_of(Kind::mismatch)),
           "it differs from what the destination's history holds, and is now recorded as failed"});
    }
    std::erase_if(record.hashes, [](const Hash& hash) { return hash.algorithm == Algorithm::xxh32; });
  }

  // The sender's own hash must hold for the same bytes, so that nothing comes of a file that it does not
  // have.
  void add_hashes(int folder, const std::string& name, const std::string& path, const Expectations& unmet,
                  Record& record) {
    const Fd file(openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file && errno == ELOOP) return;
    if (!file) throw system_error(Kind::unreadable, path);
    const FileState state = state_of(file.get()).value_or(FileState{});
    require_as_sent(S_ISREG(state.mode) && state.size == record.size, path);
    Hasher hasher(algorithms_of(unmet, {record.hashes[0].algorithm}));
    hasher.add(file.get(), 0, state.size, stop_);
    const Hashes found = hasher.finish();
    require_as_sent(found[0] == record.hashes[0], path);
    record.hashes.insert(record.hashes.end(), found.begin() + 1, found.end());
  }

  // The manifest first: a crash before the chain is replaced leaves the history as it was.
  void write_generation(const OpenHistory& open, std::vector<Link>& chain) {
    const int64_t now = time(nullptr);
    const std::string path = join_path(open.folder, kHistoryFolder);
    const std::shared_ptr<Folder> folder = destination_.make(path);
    const std::string text = write_manifest(open.next, now);
    chain.push_back({manifest_name(open.folder, chain.size() + 1, now), hash_text(Algorithm::c4, text)});
    write_file(folder, chain.back().path, text, false);
    write_file(folder, std::string(kChainName), write_chain(chain), true);
    result_.generations.push_back(
        {{join_path(path, chain.back().path), chain.back().c4}, open.next.root_hash});
  }

  std::string manifest_name(const std::string& folder, size_t generation, int64_t now) const {
    constexpr size_t kRoomForLabel = 200;
    std::string label = split_path(destination_.whole_path(folder)).second;
    const bool usable = !label.empty() && label.size() <= kRoomForLabel && media::fits_in_xml(label) &&
                        label.find_first_of("\\\n") == std::string::npos;
    return fmt::format("{:04}_{}_{}.mhl", generation, usable ? label : "root", format_utc(now, "%F_%H%M%SZ"));
  }

  void write_file(const std::shared_ptr<Folder>& folder, const std::string& name, std::string_view text,
                  bool replace) {
    // With no size given, nothing is reserved and the write goes through the page cache.
    const Target target{.folder = folder,
                        .name = name,
                        .attributes = destination_.file_attributes(0644, {time(nullptr), 0}),
                        .replace = replace};
    const std::unique_ptr<StagedFile> file = StagedFile::create(target);
    write_all(file->fd(), text, "cannot write " + name);
    file->finish();
    check(fsync(file->fd()), Kind::write_failed, "cannot flush " + name);
    file->publish();
    check(fsync(file->fd()), Kind::write_failed, "cannot flush " + name);
    check(fsync(folder->fd()), Kind::write_failed, "cannot flush its folder");
  }

  Destination& destination_;
  const SealOrder& order_;
  const std::stop_token stop_;
  std::set<std::string> walked_;
  Above above_;
  Enclosing enclosing_;
  Sealed result_;
};

}  // namespace

Sealed seal(Destination& destination, const SealOrder& order, const std::stop_token& stop) {
  return Sealer(destination, order, stop).run();
}

}  // namespace fw::mhl
