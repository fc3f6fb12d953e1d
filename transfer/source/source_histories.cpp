#include "transfer/source/source_histories.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "storage/destination.h"

namespace fw {

namespace fs = std::filesystem;

SourceHistories::SourceHistories(const SourceTree& tree) : root_(tree.root), expected_(tree.entries.size()) {
  if (!root_.name().empty()) left_ = mhl::kServiceAllowance;
  std::vector<fs::path> real;
  // The scan has reported a folder that cannot be found, and it has no entries.
  for (const SourceFolder& folder : tree.folders) real.push_back(root_.resolve(folder.local).value_or(""));

  for (uint32_t id = 0; id < tree.entries.size(); ++id)
    add_sent_manifests(tree, id, real[tree.entries[id].folder]);

  // For each folder, the histories around it, nearest first, with the way down from each.
  std::vector<std::vector<std::pair<const mhl::History*, std::string>>> around(tree.folders.size());
  std::map<std::string, std::string> whole_folders;
  for (size_t index = 0; index < real.size(); ++index) {
    if (real[index].empty()) continue;
    if (tree.folders[index].whole) whole_folders.emplace(real[index].native(), tree.folders[index].local);
    std::string below;
    for (fs::path folder = real[index];; folder = folder.parent_path()) {
      if (const mhl::History* history = history_in(folder)) around[index].emplace_back(history, below);
      if (folder == folder.root_path()) break;
      below = join_path(folder.filename().native(), below);
    }
  }
  for (uint32_t id = 0; id < tree.entries.size(); ++id) {
    const SourceEntry& entry = tree.entries[id];
    if (!S_ISREG(entry.state.mode)) continue;
    for (const auto& [history, below] : around[entry.folder]) {
      for (const mhl::Expected* expected : history->find(join_path(below, entry.name)))
        expected_[id].push_back(expected);
    }
  }
  find_missing(whole_folders);
}

const mhl::Expectations& SourceHistories::expected(uint32_t id) const {
  static const mhl::Expectations none;
  return id < expected_.size() ? expected_[id] : none;
}

const mhl::History* SourceHistories::history_in(const fs::path& folder) {
  const auto [place, is_new] = histories_.try_emplace(folder);
  const fs::path path = folder / mhl::kHistoryFolder;
  const Fd fd = is_new ? root_.open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW) : Fd();
  try {
    const std::vector<mhl::Link> chain = fd ? mhl::read_chain(fd.get()) : std::vector<mhl::Link>();
    if (!chain.empty()) {
      place->second = std::make_unique<mhl::History>(left_);
      place->second->add_generations(fd.get(), chain);
      left_.memory = place->second->memory_left();
    }
  } catch (const Error& error) {
    fail(Kind::refused, "the source's history in {} {}: {}", path.native(),
         error.kind() == Kind::unsupported ? "is past a limit" : "is damaged", error.what());
  }
  return place->second.get();
}

// Takes note of the entry if it is a history's folder or a legacy manifest.
void SourceHistories::add_sent_manifests(const SourceTree& tree, uint32_t id, const fs::path& folder) {
  const SourceEntry& entry = tree.entries[id];
  const SourceFolder& parent = tree.folders[entry.folder];
  if (S_ISDIR(entry.state.mode) && entry.name == mhl::kHistoryFolder) {
    const mhl::History* history = history_in(folder);
    if (history == nullptr) return;
    chains_[parent.remote] = history->generations();
    sent_[parent.local] = history;
  } else if (S_ISREG(entry.state.mode) && mhl::is_manifest_name(entry.name)) {
    if (folder.filename() == mhl::kHistoryFolder) {
      if (history_in(folder.parent_path()) != nullptr) return;
      fail(Kind::refused, "the source's history in {} has no {}; restore it, or exclude the folder",
           folder.native(), mhl::kChainName);
    }
    const mhl::History* known = history_in(folder);
    if (known != nullptr && !known->generations().empty()) return;
    std::unique_ptr<mhl::History>& history = histories_[folder];
    if (!history) history = std::make_unique<mhl::History>(left_);
    try {
      history->add_lone_manifest(root_.open(folder, O_PATH | O_DIRECTORY).get(), entry.name);
      left_.memory = std::min(left_.memory, history->memory_left());
    } catch (const Error& error) {
      fail(Kind::refused, "{}; mend or exclude it", join_path(parent.local, error.what()));
    }
    sent_[parent.local] = history.get();
  }
}

// `whole_folders` gives the name by which each real folder is being sent.
void SourceHistories::find_missing(const std::map<std::string, std::string>& whole_folders) {
  std::map<const mhl::History*, std::string> sent_as;
  for (const auto& [folder, history] : sent_) sent_as[history] = folder;
  for (const auto& [folder, history] : histories_) {
    if (!history) continue;
    const auto sent = sent_as.find(history.get());
    for (const auto& [written, expected] : history->expected()) {
      const std::string real = join_path(folder.native(), expected.path);
      std::string shown = sent != sent_as.end() ? join_path(sent->second, expected.path) : "";
      for (std::string above = real; shown.empty() && !above.empty();) {
        above = split_path(above).first;
        if (const auto whole = whole_folders.find(above); whole != whole_folders.end())
          shown = join_path(whole->second, mhl::path_below(above, real));
      }
      // A file that was left out on purpose is still there.
      if (shown.empty() || root_.state(real) || root_.state(join_path(folder.native(), written)) ||
          history->ignored().covers(expected.path, expected.is_folder))
        continue;
      missing_.push_back(
          problem_with(shown, {Kind::mismatch, "the source's own manifest lists it, and it is not there"}));
    }
  }
  std::sort(missing_.begin(), missing_.end(),
            [](const Problem& a, const Problem& b) { return a.file < b.file; });
  const auto same_file = [](const Problem& a, const Problem& b) { return a.file == b.file; };
  missing_.erase(std::unique(missing_.begin(), missing_.end(), same_file), missing_.end());
}

}  // namespace fw
