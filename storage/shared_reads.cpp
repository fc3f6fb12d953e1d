#include "storage/shared_reads.h"

#include <algorithm>

namespace fw {

int SharedReads::read(const FileState& file, DiskRequest request) {
  const Bytes wanted = request.memory.first(request.left);
  const std::shared_ptr<Copy> copy = claim({file.identity(), request.offset}, request.memory.size());
  if (!copy) return request.run();
  const std::lock_guard lock(copy->filling);
  if (!copy->bytes.empty()) {
    std::ranges::copy(copy->bytes, wanted.begin());
  } else if (request.run() == 0) {
    copy->bytes.assign(wanted.begin(), wanted.end());
  }
  return request.error;
}

void SharedReads::leave() {
  const std::lock_guard lock(mutex_);
  --jobs_;
}

// Null if nobody else could use a copy.
std::shared_ptr<SharedReads::Copy> SharedReads::claim(const Key& key, size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto found = copies_.find(key); found != copies_.end())
    return --found->second->owed > 0 ? found->second : std::move(copies_.extract(found).mapped());
  if (jobs_ < 2) return nullptr;
  latest_.emplace_back(key, bytes);
  for (latest_bytes_ += bytes; latest_bytes_ > most_kept_bytes_; latest_.pop_front()) {
    copies_.erase(latest_.front().first);
    latest_bytes_ -= latest_.front().second;
  }
  return copies_[key] = std::make_shared<Copy>(jobs_ - 1);
}

}  // namespace fw
