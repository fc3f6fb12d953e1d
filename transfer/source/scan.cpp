#include "transfer/source/scan.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/signals.h"
#include "media/names/pattern.h"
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
  Scanner(const ScanOptions& options, std::stop_token stop) : options_(options), stop_(std::move(stop)) {
    tree_.root = options.root;
  }

  // A file or folder that really has the name wins over a pattern.
  void add_source(const std::string& source) {
    const auto exists = [this](const std::string& path) {
      return tree_.root.own_state(path) || (errno != ENOENT && errno != ENAMETOOLONG);
    };
    if (exists(source)) return add_path(source);
    for (const std::string& view : media::expand_views(source)) {
      exists(view) || !media::is_pattern(split_path(view).second) ? add_path(view) : add_pattern(view);
    }
  }

  SourceTree finish() {
    if (sources_ > 0 && excluded_sources_ == sources_ && !options_.only_looking)
      fail(Kind::refused,
           "--exclude leaves out every source, so there is nothing to copy; narrow its patterns");
    tree_.shared_reads = options_.shared_reads;
    for (auto& [parent, files] : named_files_) add_files(top_folder(parent), std::move(files));
    if (options_.still_arriving) return std::move(tree_);
    if (!options_.only_looking) media::require_whole_ranges(tree_.clips);
    media::require_used(options_.selection, tree_.clips);
    return std::move(tree_);
  }

 private:
  static constexpr std::string_view kSpecialFile =
      "is a FIFO, socket or device; only files, folders and links can be sent";

  void add_path(const std::string& source) {
    ++sources_;
    const std::optional<FileState> state = tree_.root.state(source);
    if (state && !S_ISREG(state->mode) && !S_ISDIR(state->mode))
      fail(Kind::refused, "'{}' {}", source, kSpecialFile);
    if (!state && errno == ENOENT && source.find_first_of("*?") != std::string::npos)
      fail(Kind::refused,
           "nothing is named '{}', and wildcards are not expanded; name the folder, or a pattern such as "
           "a.%04d.exr",
           source);
    if (!state || !tree_.root.allows(source, S_ISDIR(state->mode) ? R_OK | X_OK : R_OK)) {
      throw source_error(Kind::refused, fmt::format("cannot read the source '{}'", source));
    }
    const std::string trimmed = source.substr(0, source.find_last_not_of('/') + 1);
    const std::string name = split_path(trimmed).second;
    if (S_ISDIR(state->mode)) root_ = tree_.root.real_path(source);
    if (name.empty() || name == "." || name == "..") {
      // A whole volume lands under its name, like any folder.
      root_remote_ = source.empty() ? tree_.root.name() : "";
      tree_.roots.insert(root_remote_);
      return walk({source, root_remote_}, *state);
    }
    const std::string parent = trimmed.substr(0, trimmed.size() - name.size());
    if (options_.selection.excluded.matches(name, S_ISDIR(state->mode))) {
      ++excluded_sources_;
      return;
    }
    tree_.roots.insert(S_ISDIR(state->mode) ? name : "");
    // Files wait for the others of their folder, with which they may form a sequence.
    if (!S_ISDIR(state->mode)) return named_files_[parent].push_back({name, 0, *state});
    root_remote_ = name;
    add({name, top_folder(parent), *state});
  }

  void add_pattern(const std::string& source) {
    ++sources_;
    const std::string pattern = split_path(source).second;
    const std::string parent = source.substr(0, source.size() - pattern.size());
    const std::string cannot_read = fmt::format("cannot read the folder of the source '{}'", source);
    const Fd fd = tree_.root.open(parent + ".", O_RDONLY | O_DIRECTORY);
    if (!fd) throw source_error(Kind::refused, cannot_read);
    if (listed_folder_ != parent) listed_ = list_names(fd.get(), Kind::refused);
    listed_folder_ = parent;
    const std::vector<std::string_view> there(listed_.begin(), listed_.end());
    if (options_.still_arriving && !media::match_pattern(pattern, there)) {
      return tree_.unmatched.push_back(
          problem_with(source, {Kind::unreadable, "no frame of this pattern came"}));
    }
    media::Clip clip = media::select_pattern(parent, pattern, there, options_.selection);

    std::vector<std::string> names;
    for (const media::Frame frame : clip.sequence.frames) names.push_back(listed_[frame.file]);
    root_remote_.clear();
    tree_.roots.insert("");
    const size_t earlier_problems = tree_.problems.size();
    // The user named these, so links among them are followed.
    std::vector<SourceEntry> files = examine(fd.get(), top_folder(parent), std::move(names), true);
    const bool all_excluded =
        !clip.sequence.frames.empty() && files.empty() && tree_.problems.size() == earlier_problems;
    if (all_excluded && !options_.still_arriving) ++excluded_sources_;
    clip.sequence.frames.clear();
    for (size_t index = 0; index < files.size(); ++index) {
      if (S_ISDIR(files[index].state.mode))
        fail(Kind::refused, "'{}' matches the folder '{}'", source, files[index].name);
      clip.sequence.frames.push_back({clip.sequence.shape.frame_of(files[index].name).value_or(0), index});
    }
    add_clip(std::move(clip), files);
  }

  uint32_t top_folder(const std::string& local) {
    tree_.folders.push_back({local, ""});
    return static_cast<uint32_t>(tree_.folders.size() - 1);
  }

  // Sound, LUTs and other sidecars go first, so that they are there when the first frame is. Then each
  // sequence goes in playback order.
  void add_files(uint32_t folder, std::vector<SourceEntry> files) {
    const auto by_name = [](const SourceEntry& a, const SourceEntry& b) { return a.name < b.name; };
    const auto same_name = [](const SourceEntry& a, const SourceEntry& b) { return a.name == b.name; };
    if (!std::is_sorted(files.begin(), files.end(), by_name)) std::sort(files.begin(), files.end(), by_name);
    files.erase(std::unique(files.begin(), files.end(), same_name), files.end());
    std::vector<std::string_view> names;
    for (SourceEntry& file : files) {
      file.folder = folder;
      names.emplace_back(file.name);
    }
    media::Grouping grouping = media::group_names(names);
    const std::string shown = media::shown_folder(tree_.folders[folder].local);
    for (const size_t index : grouping.others) {
      if (media::is_frame_name(files[index].name)) {
        add_clip({.folder = shown, .sequence = {{files[index].name}, {{0, index}}}, .is_still = true}, files);
      } else {
        add(std::move(files[index]));
      }
    }
    const media::Selection& selection = options_.selection;
    for (media::Sequence& sequence : grouping.sequences) {
      add_clip(media::select_frames(shown, std::move(sequence), selection.frames, selection.handles), files);
    }
  }

  // The clip's frames index `files`, and come to index the tree.
  void add_clip(media::Clip clip, std::vector<SourceEntry>& files) {
    for (const media::Frame frame : std::exchange(clip.sequence.frames, {})) {
      const size_t id = tree_.entries.size();
      add(std::move(files[frame.file]));
      if (tree_.entries.size() > id) clip.sequence.frames.push_back({frame.number, id});
    }
    if (!clip.sequence.frames.empty() || clip.has_range) tree_.clips.push_back(std::move(clip));
  }

  void add(SourceEntry entry) {
    const SourceFolder& parent = tree_.folders[entry.folder];
    if (parent.remote.empty() && !options_.only_looking && !claim_target(entry)) return;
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
    const std::optional<FileState> state = tree_.root.state(earlier);
    if (state && state->same_file(entry.state)) return false;
    fail(Kind::refused, "'{}' and '{}' would both land as '{}'; send them to different folders", earlier,
         local_path(entry), entry.name);
  }

  void check_sendable(SourceEntry& entry) {
    if (is_hidden_name(entry.name))
      fail(Kind::unsupported,
           "it is the unfinished work of a transfer into this folder; let that finish or resume it");
    if (!is_plain_name(entry.name))
      fail(Kind::unsupported, "the name is over {} bytes; rename it", kMostNameBytes);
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
    const std::optional<fs::path> written = tree_.root.read_link(path);
    const std::optional<fs::path> real =
        written ? tree_.root.resolve(path.parent_path(), *written) : std::nullopt;
    if (!real && errno == EXDEV) return std::nullopt;
    if (!written || !real) throw source_error(Kind::bad_link, "cannot resolve the link");
    const fs::path from_root = real->lexically_relative(root_);
    if (from_root.empty() || *from_root.begin() == "..") return std::nullopt;
    const std::string& remote = tree_.folders[link.folder].remote;
    const std::string folder =
        remote.substr(std::min(remote.size(), root_remote_.size() + (root_remote_.empty() ? 0 : 1)));
    // Below a link that was followed, the folder is not where the link's text assumes.
    const bool in_place = tree_.root.resolve(path.parent_path()).value_or("") / "" == (root_ / folder / "");
    if (in_place && link_stays_inside(folder, written->native())) return *written;
    return real->lexically_relative(root_ / folder);
  }

  // Gives a link that leaves the source the state of what it names.
  void follow_if_outside(SourceEntry& link) const {
    if (inside_target(link)) return;
    const std::optional<FileState> target = tree_.root.state(local_path(link));
    if (!target) throw source_error(Kind::bad_link, "cannot follow the link");
    link.state = *target;
  }

  void walk(const SourceFolder& folder, const FileState& state) {
    tree_.folders.push_back({folder.local, folder.remote, true});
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
    const Fd fd = tree_.root.open(tree_.folders[folder].local, O_RDONLY | O_DIRECTORY);
    if (!fd) throw source_error(Kind::unreadable, "cannot open the folder");
    std::vector<std::string> names = list_names(fd.get(), Kind::unreadable);
    std::sort(names.begin(), names.end());
    std::vector<SourceEntry> files = examine(fd.get(), folder, std::move(names), false);
    const auto folders = std::stable_partition(
        files.begin(), files.end(), [](const SourceEntry& entry) { return !S_ISDIR(entry.state.mode); });
    subfolders.assign(std::make_move_iterator(folders), std::make_move_iterator(files.end()));
    files.erase(folders, files.end());
    add_files(folder, std::move(files));
  }

  // A pattern with a slash may start at the source folder or just inside it.
  bool is_excluded(const SourceEntry& entry) const {
    const media::IgnoreList& excluded = options_.selection.excluded;
    if (excluded.patterns().empty()) return false;
    const std::string path = join_path(tree_.folders[entry.folder].remote, entry.name);
    return excluded.matches(std::string_view(path).substr(root_remote_.size()), S_ISDIR(entry.state.mode),
                            root_remote_);
  }

  // Leaves out what is excluded, and notes what cannot be read.
  std::vector<SourceEntry> examine(int fd, uint32_t folder, std::vector<std::string> names, bool follow) {
    std::vector<SourceEntry> entries;
    entries.reserve(names.size());
    for (size_t first = 0; first < names.size(); first += kStatBatch) {
      throw_if_interrupted(stop_);
      std::vector<std::pair<FileState, int>> found(std::min(kStatBatch, names.size() - first));
      pool_.for_each(found.size(), kStatGrain, [&](size_t index) {
        const std::string& name = names[first + index];
        const FileState* known =
            options_.known ? options_.known(join_path(tree_.folders[folder].local, name)) : nullptr;
        std::optional<FileState> state =
            known != nullptr ? *known : state_of(fd, name.c_str(), AT_SYMLINK_NOFOLLOW);
        if (follow && state && S_ISLNK(state->mode))
          state = tree_.root.state(join_path(tree_.folders[folder].local, name));
        found[index] = {state.value_or(FileState{}), state ? 0 : errno};
      });
      for (size_t index = 0; index < found.size(); ++index) {
        SourceEntry entry{std::move(names[first + index]), folder, found[index].first};
        if (is_excluded(entry)) continue;
        try {
          if (found[index].second != 0)
            throw source_error(Kind::unreadable, "cannot read", found[index].second);
          if (S_ISLNK(entry.state.mode) && options_.follow_links) follow_if_outside(entry);
        } catch (const Error& error) {
          note(entry, error);
          continue;
        }
        entries.push_back(std::move(entry));
      }
    }
    return entries;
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
  size_t sources_ = 0;
  size_t excluded_sources_ = 0;
  std::optional<std::string> listed_folder_;  // A list of pulls has many patterns in one folder.
  std::vector<std::string> listed_;
  std::map<std::string, std::vector<SourceEntry>> named_files_;  // By their folder, as it was typed.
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

Digest SourceTree::identity(uint32_t id) const {
  const Digest own = entries[id].state.identity();
  return watch && is_watched(id) ? digest_of(std::string(as_text(own)).append(as_text(watch->salt))) : own;
}

SourceTree scan(const std::vector<std::string>& sources, const ScanOptions& options,
                const std::stop_token& stop) {
  Scanner scanner(options, stop);
  for (const std::string& source : sources) scanner.add_source(source);
  return scanner.finish();
}

}  // namespace fw
