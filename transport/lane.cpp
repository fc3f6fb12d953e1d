#include "transport/lane.h"

#include "base/error.h"

namespace fw {
namespace {

using wire::Notice;

[[noreturn]] void refuse(const Notice& notice) {
  fail(Kind::peer_lost,
       "a lane refused a notice that is out of order or range (type {}, slot {}, length {}, parcel {})",
       notice.type, notice.slot, notice.length, notice.sequence);
}

}  // namespace

LaneOut::LaneOut(Link& link, const Slots& buffers) : link_(link) {
  link_.send_from(buffers);
  if (link_.connected_here()) link_.post({.type = Notice::hello});
}

void LaneOut::send(uint32_t buffer, uint32_t length) {
  const Notice full{
      .type = Notice::full, .slot = free_slots_.back(), .length = length, .sequence = next_sequence_++};
  free_slots_.pop_back();
  parcel_in_slot_[full.slot] = full.sequence;
  link_.write(buffer, full, ring_);
}

std::vector<uint32_t> LaneOut::progress() {
  link_.progress(*this);
  return std::exchange(freed_, {});
}

void LaneOut::on_notice(const Notice& notice) {
  // Lanes count alike, so without the key another lane's credit could free a slot that is still in use.
  if (notice.type == Notice::credit && notice.key == ring_.key && notice.slot < ring_.slot &&
      parcel_in_slot_[notice.slot] == notice.sequence) {
    parcel_in_slot_[notice.slot].reset();
    free_slots_.push_back(notice.slot);
  } else if (notice.type == Notice::ring && ring_.slot == 0 && notice.slot > 0 && notice.slot <= kMostSlots &&
             notice.length == kSlotBytes) {
    ring_ = notice;
    parcel_in_slot_.resize(ring_.slot);
    for (uint32_t slot = ring_.slot; slot-- > 0;) free_slots_.push_back(slot);
  } else {
    refuse(notice);
  }
}

Bytes LaneOut::place_for(const Notice& full) {
  refuse(full);
}

LaneIn::LaneIn(Link& link, const Slots& slots)
    : link_(link), slots_(slots), key_(link.receive_into(slots)), parcel_in_slot_(slots.count()) {
  if (link_.connected_here()) advertise();
}

void LaneIn::advertise() {
  const bool addressed = link_.transport() == Transport::rdma;
  link_.post({.type = Notice::ring,
              .slot = slots_.count(),
              .length = kSlotBytes,
              .key = key_,
              .address = addressed ? reinterpret_cast<uintptr_t>(slots_.all().data()) : 0});
  advertised_ = true;
}

std::vector<LaneIn::Arrival> LaneIn::progress() {
  link_.progress(*this);
  return std::exchange(arrived_, {});
}

void LaneIn::release(uint32_t slot) {
  const uint64_t sequence = std::exchange(parcel_in_slot_[slot], std::nullopt).value();
  link_.post({.type = Notice::credit, .slot = slot, .key = key_, .sequence = sequence});
}

void LaneIn::on_notice(const Notice& notice) {
  if (notice.type == Notice::hello && !advertised_) return advertise();
  arrived_.push_back({notice.slot, notice.sequence, place_for(notice)});
  parcel_in_slot_[notice.slot] = next_sequence_++;
}

Bytes LaneIn::place_for(const Notice& full) {
  if (full.type != Notice::full || !advertised_ || full.sequence != next_sequence_ ||
      full.slot >= slots_.count() || parcel_in_slot_[full.slot] || full.length == 0 ||
      full.length > kSlotBytes) {
    refuse(full);
  }
  return slots_[full.slot].first(full.length);
}

}  // namespace fw
