// Reads, writes and flushes that are short, slow, wrong or fail, whether through io_uring or not.
#include <fmt/core.h>
#include <liburing.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <mutex>
#include <random>
#include <thread>

#include "disk.h"

namespace fw::sim {
namespace {

constexpr size_t kBlock = 4096;

enum class Operation { read, write, flush };

// What becomes of one call.
struct Fate {
  int error = 0;
  size_t length = 0;
  std::chrono::milliseconds stall{};
};

// Threads draw in the order in which they get here, so a seed fixes the mix of faults and not their places.
uint64_t roll(uint64_t sides) {
  static std::mutex mutex;
  static std::mt19937_64 dice(disk_settings().number("seed"));
  const std::lock_guard lock(mutex);
  return dice() % sides;
}

bool is_targeted(Operation operation, int fd) {
  constexpr std::array kNames{"read", "write", "flush"};
  if (disk_settings().text("on") != kNames.at(static_cast<size_t>(operation))) return false;
  // A file that is being received has no name to go by, but has its size from the start.
  struct stat found {};
  return !disk_settings().has("size") ||
         (fstat(fd, &found) == 0 && static_cast<uint64_t>(found.st_size) == disk_settings().number("size"));
}

bool strikes(Operation operation, int fd) {
  static std::atomic<uint64_t> calls;
  static std::atomic<uint64_t> struck;
  const Settings& settings = disk_settings();
  return is_targeted(operation, fd) && ++calls >= settings.number("at") &&
         roll(settings.number("one-in", 1)) == 0 && ++struck <= settings.number("times", 1);
}

Fate decide(Operation operation, int fd, std::span<std::byte> bytes = {}) {
  Fate fate{.length = bytes.size()};
  if (!is_simulated(fd)) return fate;
  const Settings& settings = disk_settings();
  if (settings.has("delay-us") && roll(4) == 0) {
    std::this_thread::sleep_for(std::chrono::microseconds(roll(settings.number("delay-us"))));
  }
  // Direct I/O is short only by whole blocks.
  if (settings.has("short-one-in") && bytes.size() >= 2 * kBlock &&
      roll(settings.number("short-one-in")) == 0) {
    fate.length = kBlock * (1 + roll(bytes.size() / kBlock - 1));
  }
  if (!strikes(operation, fd)) return fate;
  const std::string_view fault = settings.text("fault");
  say(fmt::format("sim-disk: struck: {} on {}", fault, settings.text("on")));
  if (fault == "error") {
    fate.error = EIO;
  } else if (fault == "full") {
    fate.error = ENOSPC;
  } else if (fault == "corrupt" && operation == Operation::write) {
    bytes[roll(fate.length)] ^= std::byte{1};
  } else if (fault == "stall") {
    fate.stall = std::chrono::milliseconds(settings.number("stall-ms"));
  } else {
    abort_with(fmt::format("sim-disk: no fault is named '{}'", fault));
  }
  return fate;
}

// For a call that blocks. Sets errno if it is to fail.
bool fails(const Fate& fate) {
  std::this_thread::sleep_for(fate.stall);
  if (fate.error != 0) errno = fate.error;
  return fate.error != 0;
}

// A slow disk delays the completion, not the submission.
void complete_late(int ring_fd, const io_uring_sqe& request, bool reads, std::chrono::milliseconds stall) {
  std::this_thread::sleep_for(stall);
  const long done =
      syscall(reads ? SYS_pread64 : SYS_pwrite64, request.fd, request.addr, request.len, request.off);
  post_completion(ring_fd, static_cast<unsigned>(done < 0 ? -errno : done), request.user_data);
}

void rewrite(io_uring& ring, io_uring_sqe& entry) {
  const bool reads = entry.opcode == IORING_OP_READ || entry.opcode == IORING_OP_READ_FIXED;
  if (!reads && entry.opcode != IORING_OP_WRITE && entry.opcode != IORING_OP_WRITE_FIXED) return;
  const Fate fate = decide(reads ? Operation::read : Operation::write, entry.fd,
                           {reinterpret_cast<std::byte*>(entry.addr), entry.len});
  entry.len = fate.length;
  if (fate.error != 0) {
    // A message to its own ring makes a completion with any result.
    io_uring_prep_msg_ring(&entry, ring.ring_fd, -fate.error, entry.user_data, 0);
  } else if (fate.stall.count() > 0) {
    std::thread(complete_late, ring.ring_fd, entry, reads, fate.stall).detach();
    io_uring_prep_nop(&entry);
  } else {
    return;
  }
  entry.flags = IOSQE_CQE_SKIP_SUCCESS;
}

}  // namespace

const Settings& disk_settings() {
  static const auto* const kSettings =
      new Settings("FRAMEWIRE_SIM_DISK", {"under", "seed", "lacks", "delay-us", "short-one-in", "fault", "on",
                                          "size", "at", "one-in", "times", "stall-ms"});
  return *kSettings;
}

bool is_simulated(int fd) {
  const std::string_view folder = disk_settings().text("under");
  std::array<char, PATH_MAX> path{};
  return !folder.empty() &&
         readlink(fmt::format("/proc/self/fd/{}", fd).c_str(), path.data(), path.size() - 1) > 0 &&
         std::string_view(path.data()).starts_with(folder);
}

}  // namespace fw::sim

using namespace fw::sim;

int io_uring_submit(io_uring* ring) {
  for (unsigned at = ring->sq.sqe_head; at != ring->sq.sqe_tail; ++at) {
    rewrite(*ring, ring->sq.sqes[at & ring->sq.ring_mask]);
  }
  return NEXT(io_uring_submit)(ring);
}

ssize_t pread(int fd, void* into, size_t length, off_t offset) {
  const Fate fate = decide(Operation::read, fd, {static_cast<std::byte*>(into), length});
  return fails(fate) ? -1 : NEXT(pread)(fd, into, fate.length, offset);
}

ssize_t pwrite(int fd, const void* from, size_t length, off_t offset) {
  const Fate fate = decide(Operation::write, fd, {static_cast<std::byte*>(const_cast<void*>(from)), length});
  return fails(fate) ? -1 : NEXT(pwrite)(fd, from, fate.length, offset);
}

int fsync(int fd) {
  return fails(decide(Operation::flush, fd)) ? -1 : NEXT(fsync)(fd);
}

int fdatasync(int fd) {
  return fails(decide(Operation::flush, fd)) ? -1 : NEXT(fdatasync)(fd);
}

int syncfs(int fd) noexcept {
  return fails(decide(Operation::flush, fd)) ? -1 : NEXT(syncfs)(fd);
}
