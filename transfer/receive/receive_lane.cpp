#include "transfer/receive/receive_lane.h"

#include "transfer/lanes/parcel.h"
#include "transport/lane.h"

namespace fw {
namespace {

class ReceiveLane final : public LaneWork {
 public:
  ReceiveLane(LaneThread& thread, const ReceiveContext& context, Committer& committer)
      : thread_(thread),
        context_(context),
        committer_(committer),
        lane_(thread.link(), thread.slots()),
        parcels_(thread.slots().count()) {
    // Plaintext must not lie where the peer's card can write.
    if (thread.encrypts() && thread.link().transport() == Transport::rdma)
      private_.emplace(parcels_.size(), kSlotBytes);
    disk_ = DiskQueue::make(plain_slots().all());
  }

  bool step() override {
    const std::vector<LaneIn::Arrival> arrivals = lane_.progress();
    unopened_.insert(unopened_.end(), arrivals.begin(), arrivals.end());
    do {
      if (may_open()) {
        thread_.turn().passed();
        ++at_disk_;
        open(unopened_.front());
        unopened_.pop_front();
      }
      collect_writes();
    } while (may_open());
    return !arrivals.empty();
  }

  Stall waits_for() const override {
    return !unopened_.empty() || size_t{2} * at_disk_ > parcels_.size() ? Stall::disk : Stall::peer;
  }
  uint32_t slots_at_disk() const override { return at_disk_; }

  pollfd watch_disk() const override { return disk_->watch(); }

 private:
  struct Piece {
    std::shared_ptr<Incoming> file;
    OpenedExtent extent;
  };
  struct Parcel {
    std::vector<Piece> pieces;
    size_t unwritten = 0;
    Deadline started;
  };

  bool may_open() {
    return !unopened_.empty() && at_disk_ < thread_.disk_depth() &&
           thread_.turn().may_pass(unopened_.front().parcel.size());
  }

  const Slots& plain_slots() const { return private_ ? *private_ : thread_.slots(); }

  void open(const LaneIn::Arrival& arrival) {
    const uint32_t slot = arrival.slot;
    std::vector<Piece>& pieces = parcels_[slot].pieces;
    for (const OpenedExtent& extent : open_parcel(arrival.parcel, plain_slots()[slot].data(), thread_.keys(),
                                                  arrival.sequence, thread_.encrypts())) {
      std::shared_ptr<Incoming> file = context_.files.find(extent.record.file);
      if (!file) continue;
      if (file->comparing())
        fail(Kind::protocol, "the sender sent entry {}, which was not asked for", file->id());
      pieces.push_back({std::move(file), extent});
    }
    const auto unstaged = [](const Piece& piece) { return !piece.file->is_staged(); };
    if (std::none_of(pieces.begin(), pieces.end(), unstaged)) return write(slot);
    off_lane(
        slot, [](const Piece& piece) { piece.file->stage(); }, &ReceiveLane::write);
  }

  void write(uint32_t slot) {
    Parcel& parcel = parcels_[slot];
    parcel.started = Clock::now();
    for (size_t index = 0; index < parcel.pieces.size(); ++index) {
      const Piece& piece = parcel.pieces[index];
      if (piece.file->failed()) continue;
      for (DiskRequest& request : piece.file->place(piece.extent.record, piece.extent.bytes)) {
        request.tag = slot * kMostParcelExtents + index;
        disk_->add(request);
        ++parcel.unwritten;
      }
    }
    if (parcel.unwritten == 0) on_written(slot);
  }

  void collect_writes() {
    for (const DiskRequest& request : disk_->progress()) {
      const auto slot = static_cast<uint32_t>(request.tag / kMostParcelExtents);
      if (request.error != 0) {
        Incoming& file = *parcels_[slot].pieces[request.tag % kMostParcelExtents].file;
        context_.files.fail(file, system_error(Kind::write_failed, "cannot write", request.error));
      }
      if (--parcels_[slot].unwritten == 0) on_written(slot);
    }
  }

  void on_written(uint32_t slot) {
    const std::vector<Piece>& pieces = parcels_[slot].pieces;
    const auto buffered = [](const Piece& piece) {
      return !piece.file->failed() && piece.file->staged().needs_write_behind();
    };
    if (std::none_of(pieces.begin(), pieces.end(), buffered)) return release(slot);
    off_lane(
        slot, [](const Piece& piece) { piece.file->staged().write_behind(piece.extent.record.index); },
        &ReceiveLane::release);
  }

  void release(uint32_t slot) {
    uint64_t bytes = 0;
    for (const Piece& piece : parcels_[slot].pieces) bytes += piece.extent.bytes.size();
    context_.observer.on_written(bytes);
    for (const Piece& piece : std::exchange(parcels_[slot].pieces, {})) {
      if (!piece.file->failed() && piece.file->written()) committer_.add(piece.file);
    }
    lane_.release(slot);
    --at_disk_;
    thread_.disk_done(parcels_[slot].started);
  }

  // Takes a blocking step for each piece of a parcel on the pool, and goes on here with `then`.
  void off_lane(uint32_t slot, void (*blocking)(const Piece&), void (ReceiveLane::*then)(uint32_t)) {
    thread_.hand_off(
        [pieces = parcels_[slot].pieces, blocking, &files = context_.files] {
          for (const Piece& piece : pieces) {
            try {
              if (!piece.file->failed()) blocking(piece);
            } catch (const std::exception& exception) {
              files.fail(*piece.file, as_error(exception));
            }
          }
        },
        [this, slot, then] { (this->*then)(slot); });
  }

  LaneThread& thread_;
  const ReceiveContext context_;
  Committer& committer_;
  LaneIn lane_;
  std::vector<Parcel> parcels_;  // One for each slot.
  std::deque<LaneIn::Arrival> unopened_;
  uint32_t at_disk_ = 0;
  std::optional<Slots> private_;
  std::unique_ptr<DiskQueue> disk_;  // Last, so that its writes end before their files and memory go.
};

}  // namespace

std::unique_ptr<LaneWork> make_receive_lane(LaneThread& thread, const ReceiveContext& context,
                                            Committer& committer) {
  return std::make_unique<ReceiveLane>(thread, context, committer);
}

}  // namespace fw
