#include "storage/disk_queue.h"

#include <fcntl.h>
#include <liburing.h>
#include <unistd.h>
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include <array>
#include <deque>
#include <mutex>
#include <numeric>
#include <system_error>

#include "base/error.h"
#include "base/work_pool.h"

namespace fw {
namespace {

// A parcel of the smallest files fills the ring once.
constexpr unsigned kRingDepth = kExtentBytes / kBlockBytes;
// Registering buffers touches them all at once, and holds up the other lanes' start. Later they have been
// touched one by one while the disk worked, and a short job never pays.
constexpr uint64_t kLapsBeforeFixing = 4;
constexpr size_t kFallbackThreads = 8;
constexpr std::chrono::milliseconds kShortOfMemoryPause{1};

// liburing maps and unmaps rings by bare system calls. ThreadSanitizer does not see those, and would take two
// threads' rings that have one address in turn for shared memory. Call it as a ring begins and as it ends.
void order_rings_for_sanitizer() {
#ifdef __SANITIZE_THREAD__
  static char rings;
  __tsan_acquire(&rings);
  __tsan_release(&rings);
#endif
}

class Uring final : public DiskQueue {
 public:
  explicit Uring(Bytes buffers = {}) : unfixed_(buffers), idle_(kRingDepth) {
    std::iota(idle_.begin(), idle_.end(), 0);
    // Completions wait for our next system call instead of interrupting the cipher. Linux 5.19 and later.
    status_ = io_uring_queue_init(kRingDepth, &ring_, IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG);
    if (status_ == -EINVAL) status_ = io_uring_queue_init(kRingDepth, &ring_, 0);
    order_rings_for_sanitizer();
    // Before Linux 5.6, which brought this feature, a ring opens but has no plain reads and writes.
    if (status_ == 0 && (ring_.features & IORING_FEAT_RW_CUR_POS) == 0) {
      io_uring_queue_exit(&ring_);
      status_ = -ENOSYS;
    }
  }
  Uring(const Uring&) = delete;
  Uring& operator=(const Uring&) = delete;

  ~Uring() override {
    if (status_ != 0) return;
    for (size_t flying = kRingDepth - idle_.size() - io_uring_sq_ready(&ring_); flying > 0;) {
      io_uring_cqe* completion = nullptr;
      const int result = io_uring_wait_cqe(&ring_, &completion);
      if (result == -EINTR) continue;
      if (result != 0) break;
      io_uring_cqe_seen(&ring_, completion);
      --flying;
    }
    // The kernel tears a ring down later; this unpins the memory now.
    if (!fixed_.empty()) io_uring_unregister_buffers(&ring_);
    order_rings_for_sanitizer();
    io_uring_queue_exit(&ring_);
  }

  int refusal() const { return -status_; }

  void add(const DiskRequest& request) override {
    waiting_.push_back(request);
    if (!unfixed_.empty() && (bytes_added_ += request.left) > kLapsBeforeFixing * unfixed_.size())
      fix_buffers();
  }

  std::vector<DiskRequest> progress() override {
    std::vector<DiskRequest> ended;
    do {
      submit();
      for (io_uring_cqe* completion = nullptr; io_uring_peek_cqe(&ring_, &completion) == 0;) {
        const auto index = static_cast<unsigned>(io_uring_cqe_get_data64(completion));
        DiskRequest& request = flying_.at(index);
        if (request.advance(completion->res)) {
          ended.push_back(request);
        } else {
          waiting_.push_front(request);
        }
        idle_.push_back(index);
        io_uring_cqe_seen(&ring_, completion);
      }
    } while (!waiting_.empty() && !idle_.empty());
    return ended;
  }

  pollfd watch() const override { return {ring_.ring_fd, POLLIN, 0}; }

 private:
  // Saves pinning pages for each request. Under a lock limit that budget is left to the RDMA device.
  void fix_buffers() {
    const Bytes memory = std::exchange(unfixed_, {});
    const iovec range{memory.data(), memory.size()};
    if (!pinning_limit() && io_uring_register_buffers(&ring_, &range, 1) == 0) fixed_ = memory;
  }

  void submit() {
    for (; !waiting_.empty() && !idle_.empty(); waiting_.pop_front(), idle_.pop_back()) {
      const DiskRequest& request = flying_.at(idle_.back()) = waiting_.front();
      io_uring_sqe* entry = io_uring_get_sqe(&ring_);
      uint8_t* data = request.memory.data();
      const bool fixed = data >= fixed_.data() && data < fixed_.data() + fixed_.size();
      const int operation = request.writing ? (fixed ? IORING_OP_WRITE_FIXED : IORING_OP_WRITE)
                                            : (fixed ? IORING_OP_READ_FIXED : IORING_OP_READ);
      io_uring_prep_rw(operation, entry, request.fd, data, request.memory.size(), request.offset);
      io_uring_sqe_set_data64(entry, idle_.back());
    }
    while (io_uring_sq_ready(&ring_) > 0) {
      const int result = io_uring_submit(&ring_);
      if (result == -EAGAIN) {
        std::this_thread::sleep_for(kShortOfMemoryPause);
      } else if (result < 0 && result != -EINTR) {
        throw system_error(Kind::internal, "io_uring_submit", -result);
      }
    }
  }

  io_uring ring_{};
  int status_;
  Bytes unfixed_;
  Bytes fixed_;
  uint64_t bytes_added_ = 0;
  std::array<DiskRequest, kRingDepth> flying_{};
  std::vector<unsigned> idle_;  // Indexes into flying_.
  std::deque<DiskRequest> waiting_;
};

class Threads final : public DiskQueue {
 public:
  void add(const DiskRequest& added) override {
    pool_.post([this, request = added]() mutable {
      request.run();
      const std::lock_guard lock(mutex_);
      if (ended_.empty()) wakeup_.raise();
      ended_.push_back(request);
    });
  }

  std::vector<DiskRequest> progress() override {
    const std::lock_guard lock(mutex_);
    if (!ended_.empty()) wakeup_.clear();
    return std::exchange(ended_, {});
  }

  pollfd watch() const override { return wakeup_.watch(); }

 private:
  Wakeup wakeup_;
  std::mutex mutex_;
  std::vector<DiskRequest> ended_;
  WorkPool pool_{kFallbackThreads};  // Last, so that its threads end first.
};

}  // namespace

bool DiskRequest::advance(int64_t result) {
  if (result == -EINTR || result == -EAGAIN) return false;
  if (result == -EINVAL && !std::exchange(gave_up_direct, true)) {
    // Some file systems accept O_DIRECT and then want a larger alignment than ours.
    use_direct_io(fd, false);
    return false;
  }
  if (result <= 0) {
    error = result < 0 ? static_cast<int>(-result) : writing ? EIO : ENODATA;
    return true;
  }
  auto done = static_cast<size_t>(result);
  if (done >= left) return true;
  if (done > kBlockBytes) done -= done % kBlockBytes;  // Stay aligned.
  memory = memory.subspan(done);
  left -= done;
  offset += done;
  return false;
}

int DiskRequest::run() {
  while (true) {
    const auto at = static_cast<off_t>(offset);
    const ssize_t result =
        writing ? pwrite(fd, memory.data(), memory.size(), at) : pread(fd, memory.data(), memory.size(), at);
    if (advance(result < 0 ? -errno : result)) return error;
  }
}

std::unique_ptr<DiskQueue> DiskQueue::make(Bytes buffers) {
  auto uring = std::make_unique<Uring>(buffers);
  if (uring->refusal() != 0) return std::make_unique<Threads>();
  return uring;
}

std::optional<std::string> io_uring_refusal() {
  const int refusal = Uring().refusal();
  if (refusal == 0) return std::nullopt;
  return fmt::format(
      "io_uring is not available ({}), so a thread pool does the disk I/O; to allow it, check the sysctl "
      "kernel.io_uring_disabled, the container's seccomp profile and the memlock limit",
      std::generic_category().message(refusal));
}

bool use_direct_io(int fd, bool direct) {
  const int flags = fcntl(fd, F_GETFL);
  return fcntl(fd, F_SETFL, direct ? flags | O_DIRECT : flags & ~O_DIRECT) == 0;
}

}  // namespace fw
