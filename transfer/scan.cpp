#include "transfer/scan.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "storage/destination.h"

namespace fw {
namespace {

namespace fs = std::filesystem;

// A cold disk or a file server answers several questions in the time of one.
constexpr size_t kStatThreads = 8;
constexpr size_t kStatGrain = 128;
constexpr size_t kStatBatch = 16384;

class Scanner {
 public:
  Scanner(const ScanOptions& options, std::stop_token stop) : options_(options), stop_(std::move(stop)) {}

  void add_source(const std::string& source) {
    const std::optional<FileState> state = state_of(AT_FDCWD, source.c_str(), 0);
    if (state && !S_ISREG(state->mode) && !S_ISDIR(state->mode))
      fail(Kind::refused, "'{}' {}", source, kSpecialFile);
    if (!state || eaccess(source.c_str(), S_ISDIR(state->mode) ? R_OK | X_OK : R_OK) != 0) {
      throw system_error(Kind::refused, fmt::format("cannot read the source '{}'", source));
    }
    const std::string trimmed = source.substr(0, source.find_last_not_of('/') + 1);
    const std::string name = split_path(trimmed).second;
    if (S_ISDIR(state->mode)) root_ = fs::canonical(source);
    if (name.empty() || name == "." || name == "..") {
      root_remote_.clear();
      return walk({source, ""}, *state);
    }
    root_remote_ = name;
    tree_.folders.push_back({trimmed.substr(0, trimmed.size() - name.size()), ""});
    add({name, static_cast<uint32_t>(tree_.folders.size() - 1), *state});
  }

  SourceTree finish() { return std::move(tree_); }

 private:
  static constexpr std::string_view kSpecialFile =
      "is a FIFO, socket or device; only files, folders and links can be sent";

  void add(SourceEntry entry) {
    const SourceFolder& parent = tree_.folders[entry.folder];
    if (parent.remote.empty() && !claim_target(entry)) return;
    const FileState state = entry.state;
    try {
      check_sendable(entry);
    } catch (const Error& error) {
      tree_.failed_files += S_ISREG(state.mode) ? 1 : 0;
      return note(entry, error);
    }
    if (tree_.entries.size() == kMostEntries)
      fail(Kind::refused, "a job holds at most {} entries; send it in parts", kMostEntries);
    tree_.entries.push_back(std::move(entry));
    if (S_ISREG(state.mode)) {
      ++tree_.files;
      tree_.bytes += state.size;
    } else if (S_ISDIR(state.mode)) {
      const auto id = static_cast<uint32_t>(tree_.entries.size() - 1);
      walk({tree_.local_path(id), tree_.remote_path(id)}, state);
    }
  }

  // False if this very entry was named before.
  bool claim_target(const SourceEntry& entry) {
    const auto [claim, first] = claimed_.try_emplace(entry.name, entry.folder);
    if (first) return true;
    const std::string earlier = join_path(tree_.folders[claim->second].local, entry.name);
    const std::optional<FileState> state = state_of(AT_FDCWD, earlier.c_str(), 0);
    if (state && state->same_file(entry.state)) return false;
    fail(Kind::refused, "'{}' and '{}' would both land as '{}'; send them to different folders", earlier,
         local_path(entry), entry.name);
  }

  void check_sendable(SourceEntry& entry) {
    if (!is_plain_name(entry.name)) {
      fail(Kind::unsupported,
           "the name is over {} bytes or is that of Framewire's unfinished work; rename or remove it",
           kMostNameBytes);
    }
    if (tree_.folders[entry.folder].remote.size() + 1 + entry.name.size() > kMostPathBytes) {
      fail(Kind::unsupported, "the path is over {} bytes; send a folder nearer to it", kMostPathBytes);
    }
    const FileState& state = entry.state;
    if (S_ISLNK(state.mode)) {
      const std::optional<std::string> target = inside_target(entry);
      if (!target)
        fail(Kind::bad_link, "the link leads outside the source; --follow-links sends what it names");
      tree_.link_targets[tree_.entries.size()] = *target;
    } else if (S_ISDIR(state.mode)) {
      const auto is_this = [&](const FileState& ancestor) { return ancestor.same_file(state); };
      if (std::any_of(ancestors_.begin(), ancestors_.end(), is_this))
        fail(Kind::bad_link, "it leads back to a folder that holds it");
    } else if (!S_ISREG(state.mode)) {
      fail(Kind::unsupported, "it {}", kSpecialFile);
    } else if (state.size > kMostFileBytes) {
      fail(Kind::unsupported, "it is over the limit of {} TiB for one file", kMostFileBytes >> 40);
    }
  }

  // What a link should say in the destination, or nothing if it leaves the source.
  std::optional<std::string> inside_target(const SourceEntry& link) const {
    const fs::path path = local_path(link);
    std::error_code error;
    const fs::path written = fs::read_symlink(path, error);
    const fs::path real =
        error ? path : fs::weakly_canonical(fs::absolute(path).parent_path() / written, error);
    if (error) throw system_error(Kind::bad_link, "cannot resolve the link", error.value());
    const fs::path from_root = real.lexically_relative(root_);
    if (from_root.empty() || *from_root.begin() == "..") return std::nullopt;
    const std::string& remote = tree_.folders[link.folder].remote;
    const std::string folder =
        remote.substr(std::min(remote.size(), root_remote_.size() + (root_remote_.empty() ? 0 : 1)));
    // Below a link that was followed, the folder is not where the link's text assumes.
    const bool in_place = fs::canonical(path.parent_path(), error) / "" == (root_ / folder / "");
    if (in_place && link_stays_inside(folder, written.native())) return written;
    return real.lexically_relative(root_ / folder);
  }

  // Gives a link that leaves the source the state of what it names.
  void follow_if_outside(SourceEntry& link) const {
    if (inside_target(link)) return;
    const std::optional<FileState> target = state_of(AT_FDCWD, local_path(link).c_str(), 0);
    if (!target) throw system_error(Kind::bad_link, "cannot follow the link");
    link.state = *target;
  }

  void walk(const SourceFolder& folder, const FileState& state) {
    tree_.folders.push_back(folder);
    std::vector<SourceEntry> subfolders;
    ancestors_.push_back(state);
    try {
      list(static_cast<uint32_t>(tree_.folders.size() - 1), subfolders);
    } catch (const Error& error) {
      if (error.kind() != Kind::unreadable) throw;
      tree_.problems.push_back(problem_with(folder.local, error));
    }
    for (SourceEntry& subfolder : subfolders) add(std::move(subfolder));
    ancestors_.pop_back();
  }

  void list(uint32_t folder, std::vector<SourceEntry>& subfolders) {
    const char* path = tree_.folders[folder].local.c_str();
    const Fd fd(
        check(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), Kind::unreadable, "cannot open the folder"));
    std::vector<std::string> names = list_names(fd.get(), Kind::unreadable);
    std::sort(names.begin(), names.end());
    for (size_t first = 0; first < names.size(); first += kStatBatch) {
      if (stop_.stop_requested()) fail(Kind::interrupted, "interrupted");
      std::vector<std::pair<FileState, int>> found(std::min(kStatBatch, names.size() - first));
      pool_.for_each(found.size(), kStatGrain, [&](size_t index) {
        const std::optional<FileState> state =
            state_of(fd.get(), names[first + index].c_str(), AT_SYMLINK_NOFOLLOW);
        found[index] = {state.value_or(FileState{}), state ? 0 : errno};
      });
      for (size_t index = 0; index < found.size(); ++index) {
        SourceEntry entry{std::move(names[first + index]), folder, found[index].first};
        try {
          if (found[index].second != 0)
            throw system_error(Kind::unreadable, "cannot read", found[index].second);
          if (S_ISLNK(entry.state.mode) && options_.follow_links) follow_if_outside(entry);
        } catch (const Error& error) {
          note(entry, error);
          continue;
        }
        S_ISDIR(entry.state.mode) ? subfolders.push_back(std::move(entry)) : add(std::move(entry));
      }
    }
  }

  std::string local_path(const SourceEntry& entry) const {
    return join_path(tree_.folders[entry.folder].local, entry.name);
  }
  void note(const SourceEntry& entry, const Error& error) {
    tree_.problems.push_back(problem_with(local_path(entry), error));
  }

  const ScanOptions& options_;
  const std::stop_token stop_;
  WorkPool pool_{kStatThreads};
  SourceTree tree_;
  std::map<std::string, uint32_t> claimed_;  // The names at the top of the destination, and their folders.
  fs::path root_;                            // Of the source being walked.
  std::string root_remote_;
  std::vector<FileState> ancestors_;
};

}  // namespace

std::string SourceTree::local_path(uint32_t id) const {
  return join_path(folders[entries[id].folder].local, entries[id].name);
}

std::string SourceTree::remote_path(uint32_t id) const {
  return join_path(folders[entries[id].folder].remote, entries[id].name);
}

SourceTree scan(const std::vector<std::string>& sources, const ScanOptions& options,
                const std::stop_token& stop) {
  Scanner scanner(options, stop);
  for (const std::string& source : sources) scanner.add_source(source);
  return scanner.finish();
}

}  // namespace fw
