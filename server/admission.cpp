#include "server/admission.h"

namespace fw {
namespace {

constexpr size_t kMostJobs = 8;
constexpr std::chrono::milliseconds kClientCheckInterval{250};

}  // namespace

// One share of descriptors is left for connections and the ledger.
Admission::Admission()
    : descriptors_for_a_job_(raise_descriptor_limit() / (kMostJobs + 1)),
      pinning_budget_(pinning_limit().value_or(UINT64_MAX)) {}

Admission::Place::Place(Admission& admission, Claim claim, Conversation& conversation)
    : admission_(admission), claim_(std::move(claim)), conversation_(conversation) {
  try {
    wait();
  } catch (...) {
    leave();
    throw;
  }
}

void Admission::Place::wait() {
  std::unique_lock lock(admission_.mutex_);
  for (const Place* other : admission_.places_) {
    if (other->claim_.job == claim_.job)
      other->conversation_.interrupt({Kind::peer_lost, "the client has reconnected"});
  }
  admission_.places_.push_back(this);
  for (bool told = false;
       !admission_.left_.wait_for(lock, kClientCheckInterval, [this] { return has_turn(); });) {
    if (!std::exchange(told, true)) {
      pb::Message message;
      message.set_queued_behind(admission_.places_.size() - 1);
      conversation_.send(message);
    }
    const pb::Message early = conversation_.receive(Clock::now());
    if (early.body_case() != pb::Message::BODY_NOT_SET) Conversation::refuse(early);
  }
  running_ = true;
  admission_.left_.notify_all();
}

bool Admission::Place::has_turn() const {
  size_t jobs = 0;
  uint64_t pinned = 0;
  for (const Place* place : admission_.places_) {
    ++jobs;
    pinned += place->claim_.pinned ? place->claim_.ring.bytes() : 0;
    if (place == this) break;
    if (!place->running_ || place->claim_.job == claim_.job) return false;
  }
  return jobs <= kMostJobs && pinned <= admission_.pinning_budget_;
}

void Admission::Place::leave() {
  const std::lock_guard lock(admission_.mutex_);
  admission_.places_.remove(this);
  admission_.left_.notify_all();
}

}  // namespace fw
