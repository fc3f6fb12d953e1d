// Reads and writes that complete later: through io_uring or, where the host refuses it, through threads.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "storage/slots.h"

namespace fw {

// One read or write. It is carried on until it is whole, so nothing above sees a short transfer.
struct DiskRequest {
  // `memory` may be longer than `length`: a direct read of a file's end asks for whole blocks.
  static DiskRequest read(int fd, Bytes memory, size_t length, uint64_t offset, uint64_t tag = 0) {
    return {false, fd, memory, length, offset, tag};
  }
  static DiskRequest write(int fd, Bytes memory, uint64_t offset, uint64_t tag = 0) {
    return {true, fd, memory, memory.size(), offset, tag};
  }

  // Takes a count of bytes or a negative errno, and says whether the request has ended.
  bool advance(int64_t result);

  // Does it on this thread, and returns `error`.
  int run();

  bool writing;
  int fd;
  Bytes memory;
  size_t left;
  uint64_t offset;
  uint64_t tag;
  int error = 0;  // An errno. ENODATA: the file ended early.
  bool gave_up_direct = false;
};

// Owned by one thread. The destructor waits for what is in flight, so that buffers can then be freed.
class DiskQueue {
 public:
  // A queue that lasts should name the memory that its requests will use, so that it can be registered.
  static std::unique_ptr<DiskQueue> make(Bytes buffers = {});
  virtual ~DiskQueue() = default;

  virtual void add(const DiskRequest& request) = 0;

  // Starts what was added, and returns what has ended. Never waits for the disk.
  virtual std::vector<DiskRequest> progress() = 0;

  // Ready when progress() has something to do.
  virtual pollfd watch() const = 0;
};

// What to tell the user, if io_uring is refused here.
std::optional<std::string> io_uring_refusal();

// Returns false where the file system has no direct I/O.
bool use_direct_io(int fd, bool direct);

}  // namespace fw
