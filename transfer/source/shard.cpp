#include "transfer/source/shard.h"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <queue>

#include "storage/destination.h"

namespace fw {
namespace {

// What making and flushing a name costs, in bytes that could have moved meanwhile.
constexpr uint64_t kEntryWeight = 64 << 10;

// An entry is heavy if fewer than this many of it would fill a share.
constexpr uint64_t kLightInShare = 64;

std::optional<uint32_t> number_in(std::string_view text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<uint32_t> variable(const char* name) {
  const char* text = getenv(name);
  if (text == nullptr) return std::nullopt;
  if (const std::optional<uint32_t> number = number_in(text)) return number;
  fail(Kind::usage, "--shard slurm: {} is '{}', not a number; give --shard K/N", name, text);
}

Shard checked(uint64_t number, uint64_t count) {
  if (count < 1 || count > kMostShards)
    fail(Kind::usage, "--shard: there may be 1 to {} shards, not {}", kMostShards, count);
  if (number < 1 || number > count)
    fail(Kind::usage, "--shard: there is no shard {0} of {1}; they count from 1/{1} to {1}/{1}", number,
         count);
  return {static_cast<uint32_t>(number), static_cast<uint32_t>(count)};
}

// The tasks of an array, of a step, or of one step in each task of an array.
Shard slurm_place() {
  const std::optional<uint32_t> array_tasks = variable("SLURM_ARRAY_TASK_COUNT");
  // SLURM_NTASKS is also set in a batch script, which runs once and would send only the first share.
  const std::optional<uint32_t> step_tasks = variable("SLURM_STEP_NUM_TASKS");
  if (!array_tasks && !step_tasks)
    fail(Kind::usage, "--shard slurm is for a task of srun or of sbatch --array; elsewhere give --shard K/N");
  Shard array;
  if (array_tasks) {
    const uint64_t first = variable("SLURM_ARRAY_TASK_MIN").value_or(0);
    if (variable("SLURM_ARRAY_TASK_MAX") != first + *array_tasks - 1) {
      fail(
          Kind::usage,
          "--shard slurm needs an array with no gaps, such as --array=1-8; to repeat some of its tasks, give "
          "--shard K/N");
    }
    array = checked(variable("SLURM_ARRAY_TASK_ID").value_or(UINT32_MAX) - first + 1, *array_tasks);
  }
  const Shard step = step_tasks
                         ? checked(uint64_t{variable("SLURM_PROCID").value_or(UINT32_MAX)} + 1, *step_tasks)
                         : Shard{};
  return checked(uint64_t{array.number - 1} * step.count + step.number, uint64_t{array.count} * step.count);
}

// The files, links and empty folders, in an order that the order of the sources cannot change.
std::vector<uint32_t> leaves_of(const SourceTree& tree) {
  std::vector<bool> holds_entries(tree.folders.size());
  for (const SourceEntry& entry : tree.entries) holds_entries[entry.folder] = true;
  std::set<std::string_view> parents;
  for (size_t folder = 0; folder < tree.folders.size(); ++folder) {
    if (holds_entries[folder]) parents.insert(tree.folders[folder].remote);
  }
  std::vector<uint32_t> leaves;
  for (uint32_t id = 0; id < tree.entries.size(); ++id) {
    if (!S_ISDIR(tree.entries[id].state.mode) || !parents.contains(tree.remote_path(id)))
      leaves.push_back(id);
  }
  const auto place = [&](uint32_t id) {
    return std::tie(tree.folders[tree.entries[id].folder].remote, tree.entries[id].name);
  };
  std::sort(leaves.begin(), leaves.end(), [&](uint32_t a, uint32_t b) { return place(a) < place(b); });
  return leaves;
}

// The load to which `total` can bring every shard that is not already above it.
uint64_t level_for(std::vector<uint64_t> loads, uint64_t total) {
  std::sort(loads.begin(), loads.end());
  for (; loads.back() > total / loads.size(); loads.pop_back()) total -= loads.back();
  return total / loads.size();
}

// The owner of each weight, from 0. Heavy ones go first, each to the shard that has least. The rest level the
// shards in unbroken runs, so that few hosts contend for any folder's lock.
std::vector<uint32_t> deal(const std::vector<uint64_t>& weights, uint32_t count) {
  const uint64_t total = std::reduce(weights.begin(), weights.end());
  const auto is_heavy = [&](size_t index) { return weights[index] > total / count / kLightInShare; };
  std::vector<size_t> heavy(weights.size());
  std::iota(heavy.begin(), heavy.end(), 0);
  std::erase_if(heavy, std::not_fn(is_heavy));
  std::stable_sort(heavy.begin(), heavy.end(), [&](size_t a, size_t b) { return weights[a] > weights[b]; });

  std::vector<uint32_t> owners(weights.size());
  std::vector<uint64_t> loads(count);
  using Load = std::pair<uint64_t, uint32_t>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> lightest;
  for (uint32_t shard = 0; shard < count; ++shard) lightest.emplace(0, shard);
  for (const size_t index : heavy) {
    const uint32_t shard = owners[index] = lightest.top().second;
    lightest.pop();
    lightest.emplace(loads[shard] += weights[index], shard);
  }

  const uint64_t level = level_for(loads, total);
  const auto room_in = [&](uint32_t shard) { return level - std::min(level, loads[shard]); };
  uint32_t shard = 0;
  uint64_t dealt = 0;
  uint64_t run_end = room_in(0);
  for (size_t index = 0; index < weights.size(); ++index) {
    if (is_heavy(index)) continue;
    while (dealt + weights[index] / 2 >= run_end && shard + 1 < count) run_end += room_in(++shard);
    owners[index] = shard;
    dealt += weights[index];
  }
  return owners;
}

std::vector<bool> share_of(const SourceTree& tree, Shard shard) {
  const std::vector<uint32_t> leaves = leaves_of(tree);
  std::vector<uint64_t> weights;
  for (const uint32_t id : leaves) {
    // Not the blocks in use, which hosts report differently and which change as a cache is written back.
    const FileState& state = tree.entries[id].state;
    weights.push_back(kEntryWeight + (S_ISREG(state.mode) ? state.size : 0));
  }
  const std::vector<uint32_t> owners = deal(weights, shard.count);
  std::vector<bool> kept(tree.entries.size());
  for (size_t index = 0; index < leaves.size(); ++index)
    kept[leaves[index]] = owners[index] + 1 == shard.number;

  // Every shard that writes in a folder names it, so the last of them to finish leaves its mtime right.
  // Backwards, a folder comes after all that it holds.
  std::set<std::string_view> needed;
  for (auto id = static_cast<uint32_t>(kept.size()); id-- > 0;) {
    const SourceEntry& entry = tree.entries[id];
    if (S_ISDIR(entry.state.mode) && needed.contains(tree.remote_path(id))) kept[id] = true;
    if (kept[id]) needed.insert(tree.folders[entry.folder].remote);
  }
  return kept;
}

}  // namespace

Shard Shard::parse(std::string_view text) {
  if (text == "slurm") return slurm_place();
  const auto [before, after] = split_path(text);
  const std::optional<uint32_t> number = number_in(before);
  const std::optional<uint32_t> count = number_in(after);
  if (!number || !count) fail(Kind::usage, "--shard takes K/N, such as 1/4, or slurm; not '{}'", text);
  return checked(*number, *count);
}

void keep_share(SourceTree& tree, Shard shard) {
  const std::vector<bool> kept = share_of(tree, shard);
  std::vector<uint32_t> new_ids(kept.size());
  std::deque<SourceEntry> entries = std::exchange(tree.entries, {});
  const std::map<uint32_t, std::string> link_targets = std::exchange(tree.link_targets, {});
  tree.files = tree.bytes = 0;
  for (uint32_t id = 0; id < kept.size(); ++id) {
    if (!kept[id]) continue;
    new_ids[id] = tree.entries.size();
    const FileState& state = tree.entries.emplace_back(std::move(entries[id])).state;
    if (S_ISLNK(state.mode)) tree.link_targets[new_ids[id]] = link_targets.at(id);
    if (!S_ISREG(state.mode)) continue;
    ++tree.files;
    tree.bytes += state.size;
  }

  for (media::Clip& clip : tree.clips) {
    std::vector<media::Frame>& frames = clip.sequence.frames;
    // The gaps are those of the whole sequence, and the shard with its first frame reports them.
    if (!frames.empty() && !kept[frames.front().file]) clip.missing = clip.short_handles = {};
    std::erase_if(frames, [&](media::Frame frame) { return !kept[frame.file]; });
    for (media::Frame& frame : frames) frame.file = new_ids[frame.file];
  }
  std::erase_if(tree.clips, [](const media::Clip& clip) { return clip.sequence.frames.empty(); });
}

}  // namespace fw
