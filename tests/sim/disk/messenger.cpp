// Built without ThreadSanitizer, which does not see a ring unmapped and would take this one for the next that
// has its address.
#include <liburing.h>

#include "disk.h"

namespace fw::sim {

void post_completion(int ring_fd, unsigned result, uint64_t user_data) {
  io_uring messenger{};
  if (io_uring_queue_init(1, &messenger, 0) != 0) abort_with("sim-disk: cannot make a ring");
  io_uring_prep_msg_ring(io_uring_get_sqe(&messenger), ring_fd, result, user_data, 0);
  io_uring_submit_and_wait(&messenger, 1);
  io_uring_queue_exit(&messenger);
}

}  // namespace fw::sim
