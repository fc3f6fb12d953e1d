// Divides one source among several jobs, which need not talk to each other to agree.
#pragma once

#include "transfer/source/scan.h"

namespace fw {

inline constexpr uint32_t kMostShards = 100'000;

struct Shard {
  // "K/N", or "slurm" for this task's place. Throws usage.
  static Shard parse(std::string_view text);

  uint32_t number = 1;  // From 1.
  uint32_t count = 1;
};

// Cuts the tree down to one share, with the folders that lead to it. Shares depend only on the paths in the
// destination and the files' sizes, and each file, link and empty folder is in exactly one.
void keep_share(SourceTree& tree, Shard shard);

}  // namespace fw
