#include "transfer/source_histories.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "storage/destination.h"

namespace fw {

namespace fs = std::filesystem;

SourceHistories::SourceHistories(const SourceTree& tree) : root_(tree.root), expected_(tree.entries.size()) {
  // For each folder, the histories around it, nearest first, with the way down from each.
  std::vector<std::vector<std::pair<const mhl::History*, std::string>>> around(tree.folders.size());
  std::vector<fs::path> real;
  // The scan has reported a folder that cannot be found, and it has no entries.
  for (const SourceFolder& folder : tree.folders) real.push_back(root_.resolve(folder.local).value_or(""));

  for (uint32_t id = 0; id < tree.entries.size(); ++id)
    add_sent_manifests(tree, id, real[tree.entries[id].folder]);
  for (uint32_t id = 0; id < tree.entries.size(); ++id) {
    const SourceEntry& entry = tree.entries[id];
    if (!S_ISREG(entry.state.mode)) continue;
    auto& histories = around[entry.folder];
    std::string below;
    for (fs::path folder = real[entry.folder]; histories.empty() || histories.back().first != nullptr;
         folder = folder.parent_path()) {
      if (const mhl::History* history = history_in(folder)) histories.emplace_back(history, below);
      if (folder == folder.root_path()) histories.emplace_back(nullptr, "");
      below = join_path(folder.filename().native(), below);
    }
    for (auto next = histories.begin(); next->first != nullptr && expected_[id] == nullptr; ++next) {
      expected_[id] = next->first->find(join_path(next->second, entry.name));
    }
  }
  for (const auto& [folder, history] : sent_) find_missing(*history, folder);
}

const mhl::History* SourceHistories::history_in(const fs::path& folder) {
  const auto [place, is_new] = histories_.try_emplace(folder);
  const fs::path path = folder / mhl::kHistoryFolder;
  const Fd fd = is_new ? root_.open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW) : Fd();
  try {
    const std::vector<mhl::Link> chain = fd ? mhl::read_chain(fd.get()) : std::vector<mhl::Link>();
    if (!chain.empty()) (place->second = std::make_unique<mhl::History>())->add_generations(fd.get(), chain);
  } catch (const Error& error) {
    fail(Kind::refused, "the source's history in {} is damaged: {}", path.native(), error.what());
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
    if (!history) history = std::make_unique<mhl::History>();
    try {
      history->add_lone_manifest(root_.open(folder, O_PATH | O_DIRECTORY).get(), entry.name);
    } catch (const Error& error) {
      fail(Kind::refused, "{}; mend or exclude it", join_path(parent.local, error.what()));
    }
    sent_[parent.local] = history.get();
  }
}

// A file that was left out on purpose is still there.
void SourceHistories::find_missing(const mhl::History& history, const std::string& folder) {
  const size_t before = missing_.size();
  for (const auto& [written, expected] : history.expected()) {
    const auto exists = [&](const std::string& path) {
      return root_.state(join_path(folder, path)).has_value();
    };
    if (exists(written) || exists(expected.path) ||
        history.ignored().covers(expected.path, expected.is_folder))
      continue;
    missing_.push_back(
        problem_with(join_path(folder, expected.path),
                     {Kind::mismatch, "the source's own manifest lists it, and it is not there"}));
  }
  std::sort(missing_.begin() + static_cast<ptrdiff_t>(before), missing_.end(),
            [](const Problem& a, const Problem& b) { return a.file < b.file; });
}

}  // namespace fw
