// Keeps the jobs that send one source to several receivers close together, so that what the first reads from
// the disk is still in memory for the rest.
#pragma once

#include <mutex>
#include <vector>

#include "transfer/send/outgoing.h"

namespace fw {

// A job that would halve the others' speed is left behind, and reads for itself until it has caught up.
// Any thread may use it.
class Convoy {
 public:
  explicit Convoy(size_t jobs) : members_(jobs) {}

  // A job is waited for from the start, and until it leaves.
  void join(size_t job, std::shared_ptr<const SendProgress> progress);
  void leave(size_t job);

  bool is_too_far_ahead(size_t job);

 private:
  struct Member {
    uint64_t position() const { return progress != nullptr ? progress->bytes_done.load() : 0; }

    std::shared_ptr<const SendProgress> progress;
    bool gone = false;
    bool left_behind = false;
    Clock::duration delay_caused{};
    Deadline last_waited_for;
  };

  std::mutex mutex_;
  std::vector<Member> members_;
};

}  // namespace fw
