// A lane is a one-way pipe of parcels over a link, with credits coming back. These are its two ends.
//
// A notice that is repeated, stale or out of range throws peer_lost: the job then starts on new lanes.
#pragma once

#include <optional>

#include "transport/link.h"

namespace fw {

class LaneOut final : LinkEvents {
 public:
  LaneOut(Link& link, const Slots& buffers);

  bool has_credit() const { return !free_slots_.empty(); }
  bool awaits_credit() const { return free_slots_.size() < parcel_in_slot_.size(); }
  uint64_t next_sequence() const { return next_sequence_; }
  void send(uint32_t buffer, uint32_t length);
  size_t uncredited() const { return parcel_in_slot_.size() - free_slots_.size(); }

  // Returns the buffers that may be used again.
  std::vector<uint32_t> progress();

 private:
  void on_notice(const wire::Notice& notice) override;
  void on_buffer_free(uint32_t buffer) override { freed_.push_back(buffer); }
  Bytes place_for(const wire::Notice& full) override;

  Link& link_;
  wire::Notice ring_;
  std::vector<std::optional<uint64_t>> parcel_in_slot_;
  std::vector<uint32_t> free_slots_;  // A stack: the slot freed last is likeliest to be in the peer's cache.
  std::vector<uint32_t> freed_;
  uint64_t next_sequence_ = 0;
};

class LaneIn final : LinkEvents {
 public:
  struct Arrival {
    uint32_t slot;
    uint64_t sequence;
    Bytes parcel;
  };

  LaneIn(Link& link, const Slots& slots);

  std::vector<Arrival> progress();
  void release(uint32_t slot);

 private:
  void on_notice(const wire::Notice& notice) override;
  void on_buffer_free(uint32_t /*buffer*/) override {}
  Bytes place_for(const wire::Notice& full) override;
  void advertise();

  Link& link_;
  const Slots& slots_;
  const uint32_t key_;
  bool advertised_ = false;
  std::vector<std::optional<uint64_t>> parcel_in_slot_;
  std::vector<Arrival> arrived_;
  uint64_t next_sequence_ = 0;
};

}  // namespace fw
