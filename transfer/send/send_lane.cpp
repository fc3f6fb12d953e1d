#include "transfer/send/send_lane.h"

#include <numeric>

#include "transfer/lanes/parcel.h"
#include "transport/lane.h"
#include "transport/ring.h"

namespace fw {
namespace {

// Reports wake four threads on their way, so they go in batches, or when the lane runs dry.
constexpr size_t kReportBatchFiles = 64;
constexpr uint64_t kReportBatchBytes = 16 << 20;

class SendLane final : public LaneWork {
 public:
  SendLane(LaneThread& thread, const SendContext& context)
      : thread_(thread),
        context_(context),
        lane_(thread.link(), thread.slots()),
        parcels_(thread.slots().count()),
        idle_(parcels_.size()),
        disk_(DiskQueue::make(thread.slots().all())) {
    std::iota(idle_.rbegin(), idle_.rend(), 0);
  }

  bool step() override {
    for (const uint32_t buffer : lane_.progress()) {
      context_.progress.bytes_done += parcels_[buffer].payload;
      idle_.push_back(buffer);
    }
    read_ahead();

    const bool sendable = !packed_.empty() && parcels_[packed_.front()].unread == 0 && lane_.has_credit() &&
                          thread_.turn().may_pass(parcels_[packed_.front()].bytes);
    if (sendable) {
      thread_.turn().passed();
      send(packed_.front());
      packed_.pop_front();
    }
    if (packed_.empty() || thread_.turn().due() != kNever || finished_.size() >= kReportBatchFiles ||
        unreported_bytes_ >= kReportBatchBytes)
      report();
    return sendable;
  }

  pollfd watch_disk() const override { return disk_->watch(); }

  Stall waits_for() const override {
    if (context_.progress.awaits_writer) return Stall::writer;
    if (packed_.empty())
      return lane_.awaits_credit() ? Stall::peer : reporting_ > 0 ? Stall::disk : Stall::idle;
    return parcels_[packed_.front()].unread > 0 && lane_.has_credit() ? Stall::disk : Stall::peer;
  }
  uint32_t slots_at_disk() const override {
    return std::count_if(parcels_.begin(), parcels_.end(),
                         [](const Parcel& parcel) { return parcel.unread > 0; });
  }

 private:
  struct Piece {
    std::shared_ptr<Outgoing> file;
    uint32_t extent;
    Bytes bytes;
  };
  struct Parcel {
    std::vector<Piece> pieces;
    size_t unread = 0;
    size_t bytes = 0;
    size_t payload = 0;  // Without the padding.
    Deadline started;
  };

  // Most buffers are kept from the disk, so that there are some to give it the moment that it answers.
  // Otherwise it would stand idle until those that it had just filled were sealed, sent, written and
  // credited.
  void read_ahead() {
    const uint32_t most_reading = std::max<uint32_t>(kUsefulSlots, parcels_.size() / 3);
    for (bool answered = true; answered;) {
      while (!idle_.empty() && slots_at_disk() < most_reading && packed_.size() < thread_.disk_depth() &&
             pack(idle_.back())) {
        idle_.pop_back();
      }
      const std::vector<DiskRequest> reads = disk_->progress();
      for (const DiskRequest& read : reads) on_read(read);
      answered = !reads.empty();
    }
  }

  // Returns false if there was nothing to put in it.
  bool pack(uint32_t buffer) {
    Parcel& parcel = parcels_[buffer];
    parcel.bytes = 0;
    std::vector<Piece> unprepared;
    for (Bytes room = thread_.slots()[buffer].first(kExtentBytes); !room.empty();) {
      if (!hand_.file && !(hand_ = context_.dealer.deal()).file) break;
      const uint32_t length = extent_length(hand_.file->size(), hand_.extents.begin);
      if (length > room.size()) break;
      parcel.pieces.push_back({hand_.file, hand_.extents.begin, room.first(length)});
      room = room.subspan(round_up(length));
      parcel.bytes += round_up(length);
      if (hand_.file->fd() < 0 || hand_.file->is_shared()) unprepared.push_back(parcel.pieces.back());
      if (++hand_.extents.begin == hand_.extents.end) hand_ = {};
    }
    if (parcel.pieces.empty()) return false;
    parcel.unread = parcel.pieces.size();
    packed_.push_back(buffer);
    if (unprepared.empty()) {
      read(buffer);
    } else {
      thread_.hand_off(
          [pieces = std::move(unprepared)] {
            for (const Piece& piece : pieces) piece.file->prepare(piece.extent, piece.bytes);
          },
          [this, buffer] { read(buffer); });
    }
    return true;
  }

  void read(uint32_t buffer) {
    Parcel& parcel = parcels_[buffer];
    parcel.started = Clock::now();
    for (size_t index = 0; index < parcel.pieces.size(); ++index) {
      const Piece& piece = parcel.pieces[index];
      if (piece.file->failed() || piece.file->is_shared()) {
        --parcel.unread;
        continue;
      }
      DiskRequest request = piece.file->request_for(piece.extent, piece.bytes);
      request.tag = buffer * kMostParcelExtents + index;
      disk_->add(request);
    }
  }

  void on_read(const DiskRequest& read) {
    Parcel& parcel = parcels_[read.tag / kMostParcelExtents];
    if (--parcel.unread == 0) thread_.disk_done(parcel.started);
    if (read.error == 0) return;
    parcel.pieces[read.tag % kMostParcelExtents].file->fail(
        system_error(Kind::unreadable, "cannot read", read.error));
  }

  void send(uint32_t buffer) {
    std::vector<wire::Extent> records;
    uint64_t payload = 0;
    for (Piece& piece : parcels_[buffer].pieces) {
      // A failed file's piece keeps its place in the parcel. The report makes the receiver discard it.
      const bool failed = piece.file->failed();
      if (failed) std::fill(piece.bytes.begin(), piece.bytes.end(), 0);
      const Digest digest = digest_of(piece.bytes);
      piece.file->show(piece.extent, piece.bytes);
      records.push_back({piece.file->id(), piece.extent, static_cast<uint32_t>(piece.bytes.size()), digest});
      payload += piece.bytes.size();
      if (failed ? piece.file->claim_report() : piece.file->carried(piece.extent, digest)) {
        finished_.push_back(std::move(piece.file));
      }
    }
    parcels_[buffer].pieces.clear();
    lane_.send(buffer, seal_parcel(thread_.slots()[buffer], records, thread_.keys(), lane_.next_sequence(),
                                   thread_.encrypts()));
    context_.progress.bytes_sent += payload;
    parcels_[buffer].payload = payload;
    thread_.sent(payload);
    unreported_bytes_ += payload;
  }

  void report() {
    unreported_bytes_ = 0;
    if (finished_.empty()) return;
    ++reporting_;
    thread_.hand_off(
        [files = std::exchange(finished_, {}), context = context_] {
          send_reports(files, context.conversation, context.helpers.stop.get_token());
        },
        [this] { --reporting_; });
  }

  LaneThread& thread_;
  const SendContext context_;
  LaneOut lane_;
  Dealer::Hand hand_;
  std::vector<Parcel> parcels_;  // One for each buffer.
  std::vector<uint32_t> idle_;
  std::deque<uint32_t> packed_;  // They are sent in this order.
  OutgoingFiles finished_;
  uint64_t unreported_bytes_ = 0;
  size_t reporting_ = 0;             // Batches in the pool, where a file that was fresh is read again.
  std::unique_ptr<DiskQueue> disk_;  // Last, so that its reads end before their files close.
};

}  // namespace

std::unique_ptr<LaneWork> make_send_lane(LaneThread& thread, const SendContext& context) {
  return std::make_unique<SendLane>(thread, context);
}

}  // namespace fw
