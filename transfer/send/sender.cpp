#include "transfer/send/sender.h"

#include <sys/stat.h>

#include "transfer/sealing.h"
#include "transfer/send/session.h"

namespace fw {

SendJob::SendJob(Examiner& examiner, SendObserver& observer, bool check_space,
                 std::shared_ptr<SendProgress> progress)
    : tree_(examiner.tree()),
      examiner_(examiner),
      observer_(observer),
      check_space_(check_space),
      standings_(tree_.entries.size()),
      progress_(std::move(progress)) {}

void SendJob::run(Conversation& conversation, LaneSet& lanes) {
  SendSession::run(conversation, lanes, *progress_, [this](SendSession& session) { session.carry(*this); });
}

void SendJob::count_as_sent(uint32_t id) {
  if (standings_[id] == Standing::waiting) standings_[id] = Standing::asked_for;
}

void SendJob::seal_if_whole(Conversation& conversation) {
  // A generation without the files that are lacking would verify clean.
  const bool whole = !any_failed_ && tree_.problems.empty() && examiner_.histories().missing().empty();
  if (!examiner_.options().manifest || !whole || sealed_) return;
  observer_.on_sealed(ask_to_seal(examiner_, conversation));
  sealed_ = true;
}

void SendJob::record(uint32_t id, Outcome outcome, const Error* error) {
  const bool arrived = outcome == Outcome::sent || outcome == Outcome::skipped;
  const Standing before = std::exchange(standings_[id], arrived ? Standing::arrived : Standing::dropped);
  if (const FileState& state = tree_.entries[id].state; S_ISREG(state.mode) && before != Standing::arrived) {
    ++progress_->files_done;
    progress_->bytes_settled += state.size;
  }
  any_failed_ |= outcome == Outcome::failed;
  if (arrived) examiner_.arrived(id);
  observer_.on_settled(id, outcome, error);
}

}  // namespace fw
