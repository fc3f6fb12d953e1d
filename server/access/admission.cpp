#include "server/access/admission.h"

namespace fw {
namespace {

using namespace std::chrono_literals;

constexpr auto kClientCheckInterval = 250ms;
constexpr auto kQueueNoticeInterval = 5s;

// A job that has not moved for this long has no share of the disk kept for it, and is not waited for at a
// stop.
constexpr auto kStillness = 2s;

// Comparing one huge file, or flushing it, moves nothing for minutes.
constexpr int kPatienceWithExcuse = 60;

// A job that takes longer than this to leave is stuck in a disk, and is no reason to spare the next.
constexpr auto kLeavingTime = 5s;

// The parcels at the disk when jobs compete: twice what a default ring reads at once. A disk serves requests,
// so equal depths are equal shares.
constexpr uint32_t kSharedDiskDepth = 128;

// A crowd keeps the disk busy with small rings, and large ones only cost memory to clear and push parcels out
// of the cache. Two slots are at the disk and one is on the wire.
constexpr size_t kCrowd = 4;
constexpr uint32_t kSlotsInACrowd = 3;

// A lane's slots are rounded up to whole huge pages, and its threads have stacks.
constexpr uint64_t memory_of(RingShape ring) {
  return ring.bytes() + uint64_t{ring.lanes} * (2 << 20);
}

// Half of the descriptors are kept back in equal parts, at least this large, for every job that may come.
// Small files go at the speed of their window, so a job also gets most of what is left of the other half.
constexpr size_t kFewestDescriptors = 48;
constexpr size_t kMostUsefulDescriptors = 17'000;

constexpr size_t descriptors_of_lanes(uint32_t lanes) {
  return 4 + size_t{6} * lanes;
}

uint64_t left_of(uint64_t budget, uint64_t used) {
  return budget - std::min(budget, used);
}

Error stopping() {
  return {Kind::peer_lost, "the service is stopping"};
}

}  // namespace

Admission::Place::Place(Admission& admission, Claim claim, Conversation& conversation)
    : admission_(admission),
      claim_(std::move(claim)),
      conversation_(conversation),
      gauges_(std::make_shared<Gauges>(0, std::make_shared<StallSheet>(), &admission.rate_cap_)) {
  const std::lock_guard lock(admission_.mutex_);
  for (const Place* other : admission_.places_) {
    if (other->claim_.job != claim_.job) continue;
    other->conversation_.interrupt({Kind::peer_lost, "the client has reconnected"});
    ++earlier_sessions_;
  }
  admission_.places_.push_back(this);
  admission_.admit();
}

Admission::Place::~Place() {
  const std::lock_guard lock(admission_.mutex_);
  std::list<Place*>& places = admission_.places_;
  for (auto later = places.erase(std::find(places.begin(), places.end(), this)); later != places.end();
       ++later) {
    if ((*later)->claim_.job == claim_.job) --(*later)->earlier_sessions_;
  }
  if (running_) {
    --admission_.running_;
    admission_.memory_ -= memory_of(ring_) * claim_.copies;
    admission_.pinned_ -= claim_.pinned ? ring_.bytes() : 0;
    admission_.spare_descriptors_ += spare_descriptors_;
  }
  admission_.admit();
}

void Admission::Place::await_turn() {
  std::unique_lock lock(admission_.mutex_);
  size_t told = 0;
  Deadline next_notice;
  while (!admission_.admitted_.wait_for(lock, kClientCheckInterval,
                                        [this] { return running_ || admission_.closed_; })) {
    const std::list<Place*>& places = admission_.places_;
    const size_t ahead =
        admission_.running_ + std::count_if(places.begin(), std::find(places.begin(), places.end(), this),
                                            [](const Place* place) { return !place->running_; });
    if (Clock::now() >= next_notice && std::exchange(told, ahead) != ahead) {
      next_notice = Clock::now() + kQueueNoticeInterval;
      pb::Message message;
      message.set_queued_behind(ahead);
      conversation_.send(message);
    }
    conversation_.expect_silence();
  }
  if (!running_) throw stopping();
}

bool Admission::Place::is_stalled(Clock::duration patience) const {
  const Deadline now = Clock::now();
  const bool excused = gauges_->stalls->last_excused() > now - patience;
  return now - last_progress_.load() > patience * (excused ? kPatienceWithExcuse : 1);
}

Admission::Admission(const Limits& limits, size_t descriptors)
    : descriptors_(descriptors),
      pinning_budget_(pinning_limit().value_or(UINT64_MAX)),
      spare_descriptors_(descriptors / 2) {
  set_limits(limits);
}

void Admission::set_limits(const Limits& limits) {
  const std::lock_guard lock(mutex_);
  limits_ = limits;
  rate_cap_.set(limits.bytes_a_second);
  admit();
}

void Admission::review() {
  const std::lock_guard lock(mutex_);
  share_disk();
  turn_out_stalled();
}

void Admission::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  admitted_.notify_all();
}

Admission::Load Admission::load() {
  const std::lock_guard lock(mutex_);
  Load load{running_, places_.size() - running_, memory_};
  for (const Place* place : places_) {
    load.slots += uint64_t{place->ring_.lanes} * place->ring_.slots;
    load.slots_at_disk += place->gauges_->slots_at_disk;
  }
  return load;
}

void Admission::admit() {
  while (!closed_ && running_ < most_jobs()) {
    Place* place = next_in_line();
    const std::optional<RingShape> ring = place != nullptr ? ring_for(place->claim_) : std::nullopt;
    if (!ring) break;
    place->running_ = true;
    place->ring_ = *ring;
    place->note_progress();
    place->spare_descriptors_ = std::min(kMostUsefulDescriptors, spare_descriptors_ * 3 / 4);
    place->descriptors_ = left_of(descriptors_ / 2 / most_jobs() + place->spare_descriptors_,
                                  descriptors_of_lanes(ring->lanes));
    ++running_;
    memory_ += memory_of(*ring) * place->claim_.copies;
    pinned_ += place->claim_.pinned ? ring->bytes() : 0;
    spare_descriptors_ -= place->spare_descriptors_;
    admitted_.notify_all();
  }
  share_disk();
}

// The key with the fewest jobs running goes first, so that a render farm cannot bury one operator.
Admission::Place* Admission::next_in_line() const {
  std::map<std::string_view, size_t> running;
  for (const Place* place : places_) running[place->claim_.key_name] += place->running_ ? 1 : 0;
  Place* next = nullptr;
  for (Place* place : places_) {
    if (place->running_ || place->earlier_sessions_ > 0) continue;
    if (next == nullptr || running[place->claim_.key_name] < running[next->claim_.key_name]) next = place;
  }
  return next;
}

// A job that is alone may have the whole budget. Any other leaves half of what is free to those after it.
std::optional<RingShape> Admission::ring_for(const Claim& claim) const {
  RingShape ring = claim.ring;
  const uint64_t memory = left_of(limits_.memory, memory_) / claim.copies;
  const uint64_t pinnable = claim.pinned ? left_of(pinning_budget_, pinned_) : UINT64_MAX;
  const auto fit = [&](uint64_t most_memory, uint64_t most_pinned) {
    std::optional<RingShape> fitted = ring.within(std::min(most_memory, most_pinned));
    while (fitted && memory_of(*fitted) > most_memory) fitted = fitted->within(fitted->bytes() - 1);
    return fitted;
  };
  if (running_ == 0 || ring.lanes == 0) return fit(memory, pinnable);
  if (const size_t moving = moving_jobs(); moving >= kCrowd) {
    const uint32_t share = kSharedDiskDepth / 2 / (moving + 1) / ring.lanes;
    ring.slots = std::min(ring.slots, std::max(kSlotsInACrowd, share));
  }
  const RingShape least{1, std::min(ring.slots, kSlotsInACrowd)};
  if (memory < memory_of(least) || pinnable < least.bytes()) return std::nullopt;
  return fit(std::max(memory_of(least), memory / 2), std::max(least.bytes(), pinnable / 2));
}

size_t Admission::most_jobs() const {
  return std::clamp<size_t>(descriptors_ / 2 / kFewestDescriptors, 1, limits_.jobs);
}

size_t Admission::moving_jobs() const {
  return std::count_if(places_.begin(), places_.end(),
                       [since = Clock::now() - kStillness](const Place* place) {
                         return place->running_ && place->last_progress_.load() > since;
                       });
}

void Admission::share_disk() {
  const size_t moving = moving_jobs();
  for (const Place* place : places_)
    place->gauges_->pace.disk_depth = moving > 1 ? kSharedDiskDepth / moving : UINT32_MAX;
}

// Such a client loses little: it reconnects, queues and resumes.
void Admission::turn_out_stalled() {
  auto wanted = closed_ ? std::ssize(places_) : 0;
  for (const Place* place : places_) {
    if (!place->running_ && place->earlier_sessions_ == 0) ++wanted;
    if (place->turned_out_ && Clock::now() - *place->turned_out_ < kLeavingTime) --wanted;
  }
  for (Place* place : places_) {
    if (wanted <= 0) return;
    if (!place->running_ || place->turned_out_ || !place->is_stalled(closed_ ? kStillness : limits_.stall))
      continue;
    place->conversation_.interrupt(
        closed_ ? stopping()
                : Error(Kind::peer_lost, "the job stood still while others waited, and has lost its place"));
    place->turned_out_ = Clock::now();
    --wanted;
  }
}

}  // namespace fw
