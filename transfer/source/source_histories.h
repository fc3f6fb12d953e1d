// The manifests that a job's sources came with, in their folders or above them.
#pragma once

#include <filesystem>
#include <map>

#include "media/mhl/history.h"
#include "transfer/source/scan.h"

namespace fw {

class SourceHistories {
 public:
  SourceHistories() = default;
  // Refuses if one is damaged.
  explicit SourceHistories(const SourceTree& tree);

  const mhl::Expectations& expected(uint32_t id) const;

  // Of the histories that are being sent, by their folder at the destination.
  const std::map<std::string, std::vector<mhl::Link>>& chains() const { return chains_; }

  // The files that the source lacks, and that those histories list, or any other lists in a folder being
  // sent.
  const std::vector<Problem>& missing() const { return missing_; }

 private:
  const mhl::History* history_in(const std::filesystem::path& folder);
  void add_sent_manifests(const SourceTree& tree, uint32_t id, const std::filesystem::path& folder);
  void find_missing(const std::map<std::string, std::string>& whole_folders);

  SourceRoot root_;
  mhl::Allowance left_;
  std::map<std::filesystem::path, std::unique_ptr<mhl::History>> histories_;  // Null where there is none.
  std::map<std::string, const mhl::History*> sent_;  // By the folder as it was named.
  std::vector<mhl::Expectations> expected_;
  std::map<std::string, std::vector<mhl::Link>> chains_;
  std::vector<Problem> missing_;
};

}  // namespace fw
