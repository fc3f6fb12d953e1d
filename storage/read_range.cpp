#include "storage/read_range.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/signals.h"
#include "storage/disk_queue.h"

namespace fw {
namespace {

// Each reading thread keeps these buffers, and a job has many such threads.
constexpr uint32_t kExtentsAhead = 4;

void require_read(int error) {
  if (error != 0) throw system_error(Kind::unreadable, "cannot read", error);
}

}  // namespace

void read_range(int fd, uint64_t from, uint64_t to, const std::stop_token& stop,
                const std::function<void(uint64_t, ConstBytes)>& take) {
  if (from >= to) return;
  thread_local const Slots buffers(kExtentsAhead, kExtentBytes);
  const uint32_t count = extent_count(to - from);
  const auto request_for = [&](uint32_t extent) {
    const uint32_t length = extent_length(to - from, extent);
    return DiskRequest::read(fd, buffers[extent % kExtentsAhead].first(round_up(length)), length,
                             from + extent_offset(extent), extent % kExtentsAhead);
  };
  const auto show = [&](uint32_t extent) {
    take(from + extent_offset(extent),
         buffers[extent % kExtentsAhead].first(extent_length(to - from, extent)));
  };
  throw_if_interrupted(stop);
  // A queue would cost more than it saves.
  if (count == 1) {
    require_read(request_for(0).run());
    return show(0);
  }

  // Some kernels' io_uring answers EAGAIN for ever on a file that was opened so as not to hang on a FIFO.
  fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK);
  const std::unique_ptr<DiskQueue> disk = DiskQueue::make();
  std::vector<bool> filled(kExtentsAhead);
  for (uint32_t asked = 0, shown = 0; shown < count; throw_if_interrupted(stop)) {
    for (; asked < count && asked - shown < kExtentsAhead; ++asked) disk->add(request_for(asked));
    for (const DiskRequest& read : disk->progress()) {
      require_read(read.error);
      filled[read.tag] = true;
    }
    if (filled[shown % kExtentsAhead]) {
      filled[shown % kExtentsAhead] = false;
      show(shown++);
    } else {
      wait_for(disk->watch());
    }
  }
}

}  // namespace fw
