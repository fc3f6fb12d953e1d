// Whatever notices arrive, neither end of a lane uses a slot that is not there or not free.
#include <map>
#include <set>

#include "input.h"
#include "transport/lane.h"

namespace fw {
namespace {

using wire::Notice;

class FuzzedLink final : public Link {
 public:
  explicit FuzzedLink(Input& input) : Link(input.byte() % 2), input_(input) {}

  Transport transport() const override { return Transport::rdma; }
  void send_from(const Slots&) override {}
  uint32_t receive_into(const Slots&) override { return 0; }
  void post(const Notice&) override {}
  void watch(std::vector<pollfd>&) override {}

  void write(uint32_t, const Notice& full, const Notice& ring) override {
    insist(full.slot < ring.slot && ring.slot <= kMostSlots && full.length <= ring.length,
           "writes stay in the ring");
    insist(uncredited_.emplace(full.slot, full.sequence).second, "a slot is written only after its credit");
  }

  void progress(LinkEvents& events) override {
    const auto notice = input_.decode<Notice>();
    events.on_notice(notice);
    if (notice.type != Notice::credit) return;
    const auto parcel = uncredited_.extract(notice.slot);
    insist(parcel && parcel.mapped() == notice.sequence, "a credit counts once, for a parcel that was sent");
  }

 private:
  Input& input_;
  std::map<uint32_t, uint64_t> uncredited_;
};

void fuzz_sending_end(Input& input, const Slots& slots) {
  FuzzedLink link(input);
  for (LaneOut lane(link, slots); !input.empty();) {
    lane.progress();
    for (int parcels = input.byte(); parcels > 0 && lane.has_credit(); --parcels) lane.send(0, kSlotBytes);
  }
}

void fuzz_receiving_end(Input& input, const Slots& slots) {
  FuzzedLink link(input);
  std::set<uint32_t> held;
  uint64_t arrivals = 0;
  for (LaneIn lane(link, slots); !input.empty();) {
    for (const LaneIn::Arrival& arrival : lane.progress()) {
      insist(arrival.slot < slots.count() && arrival.parcel.data() == slots[arrival.slot].data() &&
                 arrival.parcel.size() <= kSlotBytes,
             "a parcel lies within its slot");
      insist(held.insert(arrival.slot).second, "a slot that is in use is not filled again");
      insist(arrival.sequence == arrivals++, "no parcel is repeated or left out");
    }
    if (const uint32_t slot = input.byte(); held.erase(slot)) lane.release(slot);
  }
}

}  // namespace

void fuzz(Input& input) {
  static const Slots kSlots(4, kSlotBytes);
  input.byte() % 2 ? fuzz_sending_end(input, kSlots) : fuzz_receiving_end(input, kSlots);
}

}  // namespace fw
