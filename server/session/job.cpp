#include "server/session/job.h"

#include "base/text.h"
#include "server/log.h"
#include "server/session/pull.h"
#include "server/settings/volume.h"
#include "transfer/probe/probe.h"
#include "transfer/receive/receiver.h"

namespace fw {
namespace {

// What a client's own words may add to a log line or a record.
constexpr size_t kMostFaultBytes = 1024;

// These end well and land nothing, so they are logged and not kept.
constexpr const char* kDryRun = "dry_run";
constexpr const char* kProbed = "probed";

// A client may try RDMA on every address, and then TCP.
size_t tickets_for(RingShape ring, size_t rdma_addresses) {
  return 2 * size_t{ring.lanes} + rdma_addresses;
}

const char* state_after(Kind kind) {
  if (kind == Kind::peer_lost || kind == Kind::no_connection || kind == Kind::interrupted)
    return job_state::kInterrupted;
  return kind == Kind::refused || kind == Kind::not_admitted ? job_state::kRefused : job_state::kFailed;
}

class Job {
 public:
  Job(const Session& session, const pb::Request& request)
      : session_(session),
        facilities_(session.facilities),
        conversation_(session.conversation),
        request_(request) {
    const std::string id = request.job().substr(0, sizeof(wire::Token));
    identity_.set_id(to_hex({reinterpret_cast<const uint8_t*>(id.data()), id.size()}));
    identity_.set_direction(name_of(direction_));
    identity_.set_key(session.entry.key_name());
    identity_.set_peer(session.peer.host());
    identity_.set_volume(request.volume().substr(0, kMostNameBytes));
    identity_.set_folder((request.pull().sources().empty() ? request.folder() : request.pull().sources(0))
                             .substr(0, kMostPathBytes));
    identity_.set_encrypted(!request.unencrypted());
    identity_.set_started(time(nullptr));
    identity_.set_total_files(request.total_files());
    identity_.set_total_bytes(request.total_bytes());
  }
  ~Job() { session_.entry.show(nullptr); }

  void run() {
    const char* state = nullptr;
    try {
      state = request_.probe() ? probe() : request_.has_pull() ? pull() : transfer();
    } catch (const std::exception& exception) {
      const Error error = as_error(exception);
      close(state_after(error.kind()), &error);
      throw;
    }
    close(state, nullptr);
  }

 private:
  // Any key may probe, since it touches no volume.
  const char* probe() {
    config_ = session_.entry.require(Right::none, {});
    identity_.clear_volume();
    identity_.clear_folder();
    queue();
    place_->await_turn();
    LaneSet lanes = connect_lanes();
    identity_.set_bytes(serve_probe(conversation_, lanes));
    return kProbed;
  }

  const char* transfer() {
    config_ = session_.entry.require(Right::write, request_.volume(), request_.unencrypted());
    if (!is_plain_path(request_.folder()))
      fail(Kind::refused, "the destination folder must be a plain path inside the volume");
    const Volume& volume = config_->volumes.at(request_.volume());
    // Before it has a place, so that a volume which hangs takes none.
    Fd root = open_volume(request_.volume(), volume);
    // The cures are for a service, and the far end of ssh, which has no state folder, is none. Comparing
    // with a delivery that has been locked needs no writes.
    if (!request_.options().dry_run() && !request_.options().checksum() && !config_->folder.empty())
      require_writable(request_.volume(), volume, root.get(), request_.folder());
    Destination destination(std::move(root), volume.path, request_.folder(), volume.ownership);

    take_turn();
    LaneSet lanes = connect_lanes();
    begin(lanes);
    const auto [tally, seal_failed] =
        receive({request_.options(), destination, facilities_.ledger, *account_, place_->descriptors()},
                conversation_, lanes);
    if (request_.options().dry_run()) return kDryRun;
    if (request_.more_follows()) return job_state::kInterrupted;
    const bool whole =
        tally.failed() == 0 && tally.scan_errors() == 0 && !seal_failed && !request_.had_errors();
    return whole ? job_state::kComplete : job_state::kFailed;
  }

  const char* pull() {
    config_ = session_.entry.require(Right::read, request_.volume(), request_.unencrypted());
    const Volume& volume = config_->volumes.at(request_.volume());
    SourceRoot root(open_volume(request_.volume(), volume), request_.volume(), volume.path);

    take_turn();
    Pull pull(request_, std::move(root), conversation_, *place_, *account_);
    // The client asked before anyone knew how small the job was.
    LaneSet lanes =
        connect_lanes(RingShape::for_job(pull.tree().bytes + pull.tree().files * kBlockBytes, 1).slots);
    begin(lanes);
    const bool whole = pull.run(lanes);
    if (request_.options().dry_run()) return kDryRun;
    return whole ? job_state::kComplete : job_state::kFailed;
  }

  void take_turn() {
    queue();
    account_.emplace(identity_, direction_, *place_, facilities_.metrics);
    session_.entry.show(&*account_);
    place_->await_turn();
  }

  void queue() {
    offer_rdma();
    const bool pinned = !grant_.rdma().empty();
    const RingShape wanted{std::min(request_.lanes(), kMostLanes),
                           std::clamp(request_.slots(), kFewestSlots, kMostSlots)};
    const bool opens_privately =
        pinned && !request_.unencrypted() && !request_.probe() && direction_ == Direction::in;
    place_.emplace(facilities_.admission,
                   Admission::Claim{identity_.key(), identity_.key() + '/' + identity_.id(), wanted, pinned,
                                    opens_privately ? 2U : 1U},
                   conversation_);
  }

  // Says in the grant where RDMA is to be had, or why not.
  void offer_rdma() {
    if (!request_.rdma()) return;
    const RdmaListener::Endpoints endpoints = facilities_.rdma.endpoints();
    if (endpoints.addresses.empty()) return grant_.set_why_no_rdma(endpoints.why_none);
    if (facilities_.admission.pinning_budget() < kSmallestRing.bytes())
      return grant_.set_why_no_rdma(memlock_advice(kSmallestRing.bytes()));
    for (const Address& address : endpoints.addresses) {
      pb::Grant::Endpoint& endpoint = *grant_.add_rdma();
      endpoint.set_address(address.host());
      endpoint.set_port(address.port());
    }
    grant_.set_traffic_class(config_->traffic_class);
  }

  LaneSet connect_lanes(uint32_t most_slots = kMostSlots) {
    const RingShape ring{place_->ring().lanes, std::min(place_->ring().slots, most_slots)};
    LaneDesk::Booking booking(facilities_.desk, tickets_for(ring, grant_.rdma_size()));
    pb::Message message;
    pb::Grant& grant = *message.mutable_grant() = grant_;
    grant.set_lanes(ring.lanes);
    grant.set_slots(ring.slots);
    for (const wire::Token& token : booking.tokens()) grant.add_tickets(token.data(), token.size());
    conversation_.send(message);
    const pb::Start start = conversation_.expect(pb::Message::kStart).start();
    if (static_cast<uint32_t>(start.tickets_size()) > ring.lanes)
      fail(Kind::protocol, "the client started more lanes than it was granted");
    LaneSet lanes{.slots = ring.slots, .encrypt = !request_.unencrypted(), .gauges = place_->gauges()};
    for (const std::string& ticket : start.tickets())
      lanes.links.push_back(booking.collect(sixteen_bytes(ticket)));
    return lanes;
  }

  void begin(const LaneSet& lanes) {
    const Transport transport = lanes.links.empty() ? Transport::tcp : lanes.links.front()->transport();
    if (const std::optional<std::string> refusal = io_uring_refusal())
      conversation_.warn(Kind::unsupported, "on the service's host, " + *refusal);
    account_->begin(transport);
    if (request_.options().dry_run()) return;
    if (request_.reconnections() > 0) facilities_.metrics.count_reconnection(identity_.key());
    if (transport == Transport::tcp && (request_.rdma() || request_.fell_back()))
      facilities_.metrics.count_fallback(identity_.key());
    // So that the job is on record even if the service is killed.
    pb::JobRecord started = account_->record();
    started.set_sessions(1);
    store(started);
  }

  // Adds to the job's record. A client that missed the closing count comes back to a job that is complete.
  pb::JobRecord store(const pb::JobRecord& session) {
    const pb::JobRecord earlier = facilities_.history.find(session.key(), session.id());
    was_complete_ = earlier.state() == job_state::kComplete;
    pb::JobRecord whole = was_complete_ ? earlier : carried_on(earlier, session);
    facilities_.history.store(whole, config_->job_history);
    return whole;
  }

  // While it still has its place, so that the job's next session finds this one's record.
  void close(const char* state, const Error* error) {
    if (place_) place_->gauges()->stalls->close();
    pb::JobRecord record = account_ ? account_->record() : identity_;
    record.set_state(state);
    if (error != nullptr)
      describe({error->kind(), std::string(error->what()).substr(0, kMostFaultBytes)},
               *record.mutable_fault());
    if (!request_.options().dry_run() && !request_.probe()) {
      if (account_) record = store(record);
      if (request_.more_follows() && error == nullptr) return;  // The next session ends the job.
      // Only a name from the settings may become a label.
      if (!was_complete_) facilities_.metrics.count_job(config_ ? record.volume() : "", record.key(), state);
    }
    session_.entry.show(nullptr);
    audit(record);
    if (record.state() != job_state::kComplete || was_complete_ || direction_ != Direction::in) return;
    // The folder is whole only after the send that follows all shards.
    if (request_.options().shard()) return;
    // The command in force now, which days after the start may be another.
    const std::shared_ptr<const Config> now = facilities_.roster.config();
    if (const auto found = now->volumes.find(record.volume()); found != now->volumes.end()) {
      Volume volume = found->second;
      volume.path = config_->volumes.at(record.volume()).path;
      facilities_.hooks.job_completed(volume, record);
    }
  }

  const Session& session_;
  const Facilities& facilities_;
  Conversation& conversation_;
  const pb::Request& request_;
  const Direction direction_ = request_.has_pull() ? Direction::out : Direction::in;
  pb::JobRecord identity_;
  std::shared_ptr<const Config> config_;  // Set once the key has been found to have the right.
  pb::Grant grant_;
  std::optional<Admission::Place> place_;
  std::optional<Account> account_;
  bool was_complete_ = false;
};

}  // namespace

void run_job(const Session& session, const pb::Request& request) {
  Job(session, request).run();
}

}  // namespace fw
