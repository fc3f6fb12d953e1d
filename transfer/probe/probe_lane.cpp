#include "transfer/probe/probe_lane.h"

#include <endian.h>

#include <cstring>
#include <numeric>

#include "transport/lane.h"

namespace fw {
namespace {

constexpr size_t kMostRoundTrips = 1 << 16;

// Little-endian words that rise by an odd stride from a start that depends on the seed, the lane and the
// parcel. So a byte that is stale, misplaced or another lane's is wrong, and a core makes tens of GB a
// second.
class Pattern {
 public:
  Pattern(uint64_t seed, uint32_t lane, uint64_t parcel)
      : word_(scramble(scramble(scramble(seed) + lane) + parcel)) {}

  // Goes on from where it stopped. Writes whole words, so `into` needs room for its last one.
  void fill(Bytes into) {
    uint64_t word = word_;
    for (size_t at = 0; at < into.size(); at += sizeof word) {
      const uint64_t stored = htole64(word += kStride);
      std::memcpy(into.data() + at, &stored, sizeof stored);
    }
    word_ = word;
  }

 private:
  static constexpr uint64_t kStride = 0x9e3779b97f4a7c15;

  static uint64_t scramble(uint64_t value) {
    value = (value + 1) * kStride;
    return value ^ value >> 32;
  }

  uint64_t word_;
};

class DisklessWork : public LaneWork {
 public:
  pollfd watch_disk() const override { return {-1, 0, 0}; }
};

class Sender final : public DisklessWork {
 public:
  Sender(LaneThread& thread, ProbeBoard& board)
      : thread_(thread), board_(board), lane_(thread.link(), thread.slots()), idle_(thread.slots().count()) {
    std::iota(idle_.begin(), idle_.end(), 0);
  }

  bool step() override {
    for (const uint32_t buffer : lane_.progress()) idle_.push_back(buffer);
    if (step_ == board_.steps_begun) return false;
    const Deadline now = Clock::now();
    // The checker gives credits in the order of arrival.
    for (; sent_at_.size() > lane_.uncredited(); sent_at_.pop_front())
      count_round_trip(now - sent_at_.front());

    if (has_sent_enough(now)) {
      if (sent_at_.empty()) end_lap(now);
      return false;
    }
    const pb::ProbePlan::Step& step = board_.plan.steps(step_);
    if (idle_.empty() || !lane_.has_credit() || sent_at_.size() >= step.depth()) return false;
    Pattern(board_.plan.seed(), thread_.number(), lane_.next_sequence())
        .fill(thread_.slots()[idle_.back()].first(step.size()));
    lap_.began = std::min(lap_.began, sent_at_.emplace_back(Clock::now()));
    lane_.send(idle_.back(), step.size());
    idle_.pop_back();
    return true;
  }

 private:
  bool has_sent_enough(Deadline now) const {
    const uint64_t sent = lap_.parcels + sent_at_.size();
    return sent > 0 && (sent == board_.plan.parcels() ||
                        now - lap_.began >= std::chrono::milliseconds(board_.plan.milliseconds()));
  }

  void count_round_trip(Clock::duration taken) {
    if (lap_.round_trips.size() < kMostRoundTrips) lap_.round_trips.emplace_back();
    lap_.round_trips[lap_.parcels++ % kMostRoundTrips] = taken;
  }

  void end_lap(Deadline now) {
    lap_.ended = now;
    ++step_;
    const std::lock_guard lock(board_.mutex);
    board_.laps[thread_.number()] = std::exchange(lap_, {});
    --board_.lanes_running;
    board_.lap_ended.notify_one();
  }

  LaneThread& thread_;
  ProbeBoard& board_;
  LaneOut lane_;
  std::vector<uint32_t> idle_;
  std::deque<Deadline> sent_at_;
  int step_ = 0;
  Lap lap_;
};

class Checker final : public DisklessWork {
 public:
  Checker(LaneThread& thread, ProbeBoard& board)
      : thread_(thread), board_(board), lane_(thread.link(), thread.slots()) {}

  bool step() override {
    const std::vector<LaneIn::Arrival> arrivals = lane_.progress();
    for (const LaneIn::Arrival& arrival : arrivals) {
      check_bytes(arrival);
      ++board_.parcels_checked;
      board_.bytes_checked += arrival.parcel.size();
      lane_.release(arrival.slot);
    }
    return !arrivals.empty();
  }

 private:
  void check_bytes(const LaneIn::Arrival& arrival) {
    Pattern pattern(board_.plan.seed(), thread_.number(), arrival.sequence);
    for (size_t at = 0; at < arrival.parcel.size(); at += expected_.size()) {
      const Bytes block = arrival.parcel.subspan(at, std::min(expected_.size(), arrival.parcel.size() - at));
      pattern.fill(Bytes(expected_).first(block.size()));
      if (std::memcmp(block.data(), expected_.data(), block.size()) == 0) continue;
      const auto [found, wanted] = std::mismatch(block.begin(), block.end(), expected_.begin());
      if (found == block.end()) fail(Kind::mismatch, "a parcel changed while it was being checked");
      const std::string port = thread_.link().facts().port;
      fail(Kind::mismatch,
           "a byte was corrupted on its way to the {}{}: byte {} of parcel {} on lane {} is {:#04x}, not "
           "{:#04x} (seed {}); suspect a card, its driver or the memory at either end",
           board_.plan.client_sends() ? "service" : "client", port.empty() ? "" : "'s " + port,
           at + (found - block.begin()), arrival.sequence, thread_.number(), *found, *wanted,
           board_.plan.seed());
    }
  }

  LaneThread& thread_;
  ProbeBoard& board_;
  LaneIn lane_;
  std::array<uint8_t, kBlockBytes> expected_{};
};

}  // namespace

std::unique_ptr<LaneWork> make_probe_sender(LaneThread& thread, ProbeBoard& board) {
  return std::make_unique<Sender>(thread, board);
}

std::unique_ptr<LaneWork> make_probe_checker(LaneThread& thread, ProbeBoard& board) {
  return std::make_unique<Checker>(thread, board);
}

}  // namespace fw
