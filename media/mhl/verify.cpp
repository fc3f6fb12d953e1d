#include "media/mhl/verify.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <unordered_set>

#include "base/signals.h"
#include "base/work_pool.h"
#include "media/mhl/history.h"
#include "storage/destination.h"
#include "storage/disk_queue.h"
#include "storage/read_range.h"

namespace fw::mhl {
namespace {

// Each thread reads one file, and hashes while the others wait for the disk.
size_t reader_count() {
  return std::clamp<size_t>(2 * usable_cores(), 8, 32);
}

struct Task {
  std::string path;
  uint64_t size = 0;
  Expectations expected;
  std::optional<Problem> problem;
};

class Verifier {
 public:
  Verifier(int root, std::string only_manifest, VerifyProgress& progress, std::stop_token stop)
      : root_(root), only_manifest_(std::move(only_manifest)), progress_(progress), stop_(std::move(stop)) {}

  Verification run() {
    enclosing_.enter("", usual_ignores_);
    walk(root_, "");
    if (result_.manifests == 0) return {};
    for (const auto& [folder, history] : histories_) find_missing(folder, history);

    WorkPool pool(reader_count() - 1);
    pool.for_each(tasks_.size(), 1, [this](size_t index) { check_file(tasks_[index]); });
    for (Task& task : tasks_) {
      if (task.problem) {
        result_.problems.push_back(std::move(*task.problem));
      } else {
        ++result_.verified;
        if (algorithms_of(task.expected).empty()) ++result_.size_only;
      }
    }
    std::stable_sort(result_.problems.begin(), result_.problems.end(),
                     [](const Problem& a, const Problem& b) { return a.file < b.file; });
    return std::move(result_);
  }

 private:
  // Legacy manifests count only where no ASC MHL history covers them. Returns whether it added a history.
  bool load_history(int folder, const std::string& path, const std::vector<std::string>& names) {
    History history;
    const uint64_t before = result_.manifests;
    if (!only_manifest_.empty()) {
      if (!path.empty()) return false;
      ++result_.manifests;
      history.add_lone_manifest(folder, only_manifest_);
    } else if (const Fd history_folder = open_subfolder(folder, kHistoryFolder)) {
      ++result_.manifests;
      const std::vector<Link> chain = read_chain(history_folder.get());
      if (chain.empty())
        fail(Kind::mismatch, "{} is missing or empty; restore it from another copy", kChainName);
      history.add_generations(history_folder.get(), chain);
      result_.manifests += chain.size() - 1;
      for (const Link& link : chain)
        chained_[join_path(join_path(path, kHistoryFolder), link.path)] = link.c4;
    } else if (!under_chain_) {
      for (const std::string& name : names) {
        if (!is_manifest_name(name)) continue;
        ++result_.manifests;
        history.add_lone_manifest(folder, name);
      }
    }
    if (result_.manifests == before) return false;
    under_chain_ |= !history.generations().empty();
    enclosing_.enter(path, histories_.emplace_back(path, std::move(history)).second);
    return true;
  }

  void walk(int folder, const std::string& path) {
    std::vector<std::string> names = list_names(folder, Kind::unreadable);
    std::sort(names.begin(), names.end());
    const bool was_under_chain = under_chain_;
    bool has_history = false;
    try {
      has_history = load_history(folder, path, names);
    } catch (const Error& error) {
      result_.problems.push_back({path.empty() ? "." : path, "bad_manifest", error.what()});
      return;
    }
    for (const std::string& name : names) {
      throw_if_interrupted(stop_);
      try {
        visit(folder, join_path(path, name), name);
      } catch (const Error& error) {
        if (error.kind() == Kind::interrupted) throw;
        result_.problems.push_back(problem_with(join_path(path, name), error));
      }
    }
    if (has_history) enclosing_.leave();
    under_chain_ = was_under_chain;
  }

  // A link counts as the file that it leads to, as it does for the reference tool.
  void visit(int folder, const std::string& path, const std::string& name) {
    if (path.size() > kMostPathBytes) fail(Kind::unreadable, "its path is over {} bytes", kMostPathBytes);
    const std::optional<FileState> state = state_of(folder, name.c_str(), 0);
    if (!state && (errno == ENOENT || errno == ELOOP)) return;
    if (!state) throw system_error(Kind::unreadable, "cannot read");
    const bool is_folder = S_ISDIR(state->mode);
    if (enclosing_.ignores(path, is_folder) || (!is_folder && !S_ISREG(state->mode))) return;

    Expectations known = enclosing_.find(path);
    for (const Expected* expected : known) {
      if (expected->is_folder == is_folder) seen_.insert(expected);
    }
    if (is_folder) {
      if (const Fd child = open_subfolder(folder, name)) walk(child.get(), path);
    } else if (!known.empty()) {
      tasks_.push_back({path, state->size, std::move(known)});
      ++progress_.total_files;
      progress_.total_bytes += state->size;
    } else if (under_chain_ || !is_manifest_name(name)) {
      result_.problems.push_back({path, "new", "new: no manifest lists it"});
    }
  }

  void find_missing(const std::string& folder, const History& history) {
    for (const auto& [written, expected] : history.expected()) {
      const std::string path = join_path(folder, expected.path);
      if (!seen_.contains(&expected) && !is_ignored(path, expected.is_folder)) {
        result_.problems.push_back({path, "missing", "missing: a manifest lists it"});
      }
    }
    for (const Link& link : only_manifest_.empty() ? history.nested() : std::vector<Link>()) {
      const std::string path = join_path(folder, link.path);
      const auto found = chained_.find(path);
      if (found == chained_.end() || found->second != link.c4) {
        result_.problems.push_back(
            {path, "bad_manifest", "the history above refers to it, and it is missing or changed"});
      }
    }
  }

  bool is_ignored(const std::string& path, bool is_folder) const {
    return std::any_of(histories_.begin(), histories_.end(), [&](const auto& level) {
      return (level.first.empty() || path.starts_with(level.first + "/")) &&
             level.second.ignored().covers(path_below(level.first, path), is_folder);
    });
  }

  void check_file(Task& task) const {
    throw_if_interrupted(stop_);
    try {
      std::optional<std::string> why = difference(task.expected, task.size, {});
      if (!why && !algorithms_of(task.expected).empty())
        why = difference(task.expected, task.size, hash(task));
      if (why) task.problem = {task.path, "altered", "altered: " + *why};
    } catch (const Error& error) {
      if (error.kind() == Kind::interrupted) throw;
      task.problem = problem_with(task.path, error);
    }
    ++progress_.files;
  }

  // Direct I/O, since it is the disk's copy that is in question and not the cache's.
  Hashes hash(const Task& task) const {
    const Fd file(
        check(openat(root_, task.path.c_str(), O_RDONLY | O_CLOEXEC), Kind::unreadable, "cannot open"));
    use_direct_io(file.get(), true);
    Hasher hasher(algorithms_of(task.expected));
    read_range(file.get(), 0, task.size, stop_, [&](uint64_t, ConstBytes bytes) {
      hasher.add(bytes);
      progress_.bytes += bytes.size();
    });
    return hasher.finish();
  }

  const int root_;
  const std::string only_manifest_;
  VerifyProgress& progress_;
  const std::stop_token stop_;
  std::deque<std::pair<std::string, History>> histories_;
  const History usual_ignores_;  // For what lies outside every history.
  Enclosing enclosing_;
  bool under_chain_ = false;
  std::map<std::string, Hash> chained_;  // Each manifest that its chain vouches for.
  std::unordered_set<const Expected*> seen_;
  std::vector<Task> tasks_;
  Verification result_;
};

}  // namespace

Verification verify(const std::string& target, VerifyProgress& progress, const std::stop_token& stop) {
  std::string folder = target;
  std::string manifest;
  const std::optional<FileState> state = state_of(AT_FDCWD, target.c_str(), 0);
  if (!state) throw system_error(Kind::refused, fmt::format("cannot read '{}'", target));
  if (!S_ISDIR(state->mode)) {
    manifest = split_path(target).second;
    folder = target.substr(0, target.size() - manifest.size()) + ".";
    if (!is_manifest_name(manifest) && manifest != kChainName)
      fail(Kind::refused, "'{}' is not a folder or an .mhl file; name the folder that holds it", target);
  }
  // A generation says little on its own, so it stands for its whole history, as the history's folder does.
  if (state_of(AT_FDCWD, join_path(folder, kChainName).c_str(), 0) &&
      std::filesystem::canonical(folder).filename() == kHistoryFolder) {
    folder = join_path(folder, "..");
    manifest.clear();
  }
  const Fd root(check(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), Kind::refused, folder));
  Verification result = Verifier(root.get(), manifest, progress, stop).run();
  if (result.manifests == 0) {
    fail(Kind::refused,
         "{} has no ascmhl folder and no .mhl file; name the folder that holds one, or make one with send "
         "--mhl",
         target);
  }
  return result;
}

}  // namespace fw::mhl
