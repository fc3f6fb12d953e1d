#include "transfer/source/examiner.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/signals.h"
#include "base/work_pool.h"
#include "media/markup.h"
#include "storage/disk_queue.h"

namespace fw {
namespace {

// Holds the header and chunk table of nearly any EXR.
constexpr size_t kKeptHeadBytes = 64 << 10;

// A cold disk or a file server answers several questions in the time of one.
constexpr size_t kCheckThreads = 8;
constexpr size_t kCheckGrain = 16;

}  // namespace

Examiner::Examiner(const SourceTree& tree, const ExamineOptions& options, const std::stop_token& stop)
    : tree_(tree),
      options_(options),
      is_frame_(tree.entries.size()),
      arrived_(tree.entries.size()),
      facts_(tree.clips.empty() ? 0 : tree.entries.size()),
      hashed_(options.hash ? tree.entries.size() : 0) {
  for (const media::Clip& clip : tree.clips) {
    for (const media::Frame frame : clip.sequence.frames) is_frame_[frame.file] = options.check_frames;
  }
  if (!options.manifest) return;
  for (uint32_t id = 0; id < tree.entries.size(); ++id) {
    if (!media::fits_in_xml(tree.entries[id].name)) {
      fail(Kind::refused,
           "a manifest cannot hold the name '{}', which is not plain UTF-8 text; rename or exclude it",
           tree.local_path(id));
    }
    if (!mhl::reads_back(tree.entries[id].name)) {
      fail(Kind::refused,
           "a manifest cannot hold the name '{}', which reads as a Windows path; rename or exclude it",
           tree.local_path(id));
    }
  }
  histories_ = SourceHistories(tree);
  uint64_t memory = 0;
  for (uint32_t id = 0; id < tree.entries.size(); ++id)
    memory += mhl::order_memory(tree.remote_path(id).size(), algorithms_for(id).size());
  if (memory > mhl::kMostOrderMemory)
    fail(Kind::refused, "the job has too many files for one manifest; send it in parts");
  hash_links(stop);
}

// A new algorithm counts only beside an old one that still holds.
std::vector<mhl::Algorithm> Examiner::algorithms_for(uint32_t id) const {
  return algorithms_of(histories_.expected(id), {options_.algorithm()});
}

mhl::Hasher& Examiner::Pass::hasher() {
  return hasher_ ? *hasher_ : hasher_.emplace(examiner_.algorithms_for(id_));
}

void Examiner::Pass::see(uint64_t offset, ConstBytes bytes) {
  const std::lock_guard lock(mutex_);
  if (offset == 0 && examiner_.is_frame_[id_]) {
    const SourceEntry& entry = examiner_.tree_.entries[id_];
    facts_ = media::check_head(entry.name, bytes, entry.state.size);
    const ConstBytes head = bytes.first(facts_ ? 0 : std::min(bytes.size(), kKeptHeadBytes));
    head_.assign(head.begin(), head.end());
  }
  if (wants_order() && offset == hashed_bytes_) {
    hasher().add(bytes);
    hashed_bytes_ += bytes.size();
  }
}

void Examiner::Pass::finish(int fd, uint64_t size, const std::stop_token& stop) {
  const std::lock_guard lock(mutex_);
  if (wants_order()) hasher().add(fd, hashed_bytes_, size, stop);
  if (examiner_.is_frame_[id_]) {
    if (!facts_) {
      use_direct_io(fd, false);
      posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
      facts_ = media::check_frame(examiner_.tree_.entries[id_].name, head_, size, fd);
    }
    examiner_.facts_[id_] = std::move(*facts_);
  }
  if (!wants_order()) return;
  mhl::Hashes hashes = hasher().finish();
  if (const std::optional<std::string> why =
          mhl::difference(examiner_.histories_.expected(id_), size, hashes))
    fail(Kind::mismatch, "the source is not what its own manifest recorded: {}; find a good copy", *why);
  std::erase_if(hashes, [](const mhl::Hash& hash) { return hash.algorithm == mhl::Algorithm::xxh32; });
  examiner_.hashed_[id_] = {size, std::move(hashes)};
}

void Examiner::check_the_rest(const std::stop_token& stop) {
  std::vector<uint32_t> unseen;
  for (uint32_t id = 0; id < facts_.size(); ++id) {
    if (is_frame_[id] && !facts_[id].checked) unseen.push_back(id);
  }
  WorkPool(kCheckThreads).for_each(unseen.size(), kCheckGrain, [&](size_t index) {
    throw_if_interrupted(stop);
    facts_[unseen[index]] = media::check_file(tree_.local_path(unseen[index]), tree_.root);
  });
}

// A manifest lists a link as the file that it leads to.
void Examiner::hash_links(const std::stop_token& stop) {
  for (const auto& [id, target] : tree_.link_targets) {
    const std::string path = tree_.local_path(id);
    const std::optional<FileState> state = tree_.root.state(path);
    if (!state || !S_ISREG(state->mode)) continue;
    const Fd file = tree_.root.open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (!file) throw source_error(Kind::refused, path);
    mhl::Hasher hasher({options_.algorithm()});
    hasher.add(file.get(), 0, state->size, stop);
    hashed_[id] = {state->size, hasher.finish()};
  }
}

const mhl::HashedFile& Examiner::hashed(uint32_t id) const {
  static const mhl::HashedFile none;
  return options_.hash && arrived_[id] ? hashed_[id] : none;
}

}  // namespace fw
