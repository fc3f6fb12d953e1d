#include "client/diagnose/disk_trial.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/random.h"
#include "base/signals.h"
#include "storage/disk_queue.h"
#include "storage/folder.h"
#include "transport/socket.h"

namespace fw {
namespace {

constexpr std::chrono::seconds kMostTimeEachWay{4};
constexpr uint32_t kDepth = 16;

Fd nameless_file(int folder) {
  const std::string name = random_hidden_name();
  Fd file(openat(folder, name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) {
    const bool forbidden = errno == EACCES || errno == EPERM || errno == EROFS;
    throw system_error(forbidden ? Kind::unsupported : Kind::write_failed, "cannot write there");
  }
  check(unlinkat(folder, name.c_str(), 0), Kind::write_failed, "cannot remove " + name);
  return file;
}

// Returns the bytes that it moved before the time was up.
uint64_t stream(int file, bool writing, uint64_t bytes, const Slots& slots, const std::stop_token& stop) {
  const std::unique_ptr<DiskQueue> queue = DiskQueue::make(slots.all());
  const Deadline deadline = Clock::now() + kMostTimeEachWay;
  uint64_t offset = 0;
  uint32_t flying = 0;
  const auto start = [&](uint32_t slot) {
    if (offset >= bytes || (offset > 0 && Clock::now() >= deadline)) return;
    queue->add(writing ? DiskRequest::write(file, slots[slot], offset, slot)
                       : DiskRequest::read(file, slots[slot], kExtentBytes, offset, slot));
    offset += kExtentBytes;
    ++flying;
  };
  for (uint32_t slot = 0; slot < slots.count(); ++slot) start(slot);
  while (flying > 0) {
    throw_if_interrupted(stop);
    const std::vector<DiskRequest> ended = queue->progress();
    if (ended.empty()) wait_for(queue->watch(), kNever, stop);
    for (const DiskRequest& request : ended) {
      if (request.error != 0) {
        throw system_error(writing ? Kind::write_failed : Kind::unreadable,
                           writing ? "cannot write" : "cannot read back", request.error);
      }
      --flying;
      start(request.tag);
    }
  }
  return offset;
}

double rate_since(Deadline began, uint64_t bytes) {
  return static_cast<double>(bytes) / std::chrono::duration<double>(Clock::now() - began).count();
}

}  // namespace

DiskTrial try_disk(const std::string& folder, uint64_t most_bytes, const std::stop_token& stop) {
  const Fd opened(
      check(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), Kind::refused, "cannot open it"));
  struct statfs space {};
  check(fstatfs(opened.get(), &space), Kind::refused, "cannot ask its file system");
  const Fd file = nameless_file(opened.get());
  DiskTrial trial{.direct = use_direct_io(file.get(), true),
                  .in_memory = space.f_type == TMPFS_MAGIC || space.f_type == RAMFS_MAGIC,
                  .free_bytes = uint64_t{space.f_bavail} * space.f_frsize};
  // Some network file systems report no size at all.
  const uint64_t room = space.f_blocks == 0 ? most_bytes : trial.free_bytes / 10;
  const uint64_t bytes = round_up(std::clamp<uint64_t>(room, 1, most_bytes), kExtentBytes);

  const Slots slots(kDepth, kExtentBytes);
  fill_random(slots.all());  // So that a volume that compresses has real work.
  Deadline began = Clock::now();
  fallocate(file.get(), 0, 0, static_cast<off_t>(bytes));  // Where it is refused, transfers do without too.
  trial.bytes = stream(file.get(), true, bytes, slots, stop);
  check(fdatasync(file.get()), Kind::write_failed, "cannot flush");
  trial.write_rate = rate_since(began, trial.bytes);

  posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  began = Clock::now();
  const uint64_t read = stream(file.get(), false, trial.bytes, slots, stop);
  trial.read_rate = rate_since(began, read);
  return trial;
}

}  // namespace fw
