#include "transfer/probe/probe.h"

#include "transfer/probe/probe_lane.h"

namespace fw {
namespace {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;

constexpr milliseconds kPeerCheckInterval{100};

// A step stops sending on time, but what is in flight must still cross.
constexpr std::chrono::seconds kDrainAllowance{120};

using OnResult = std::function<void(const pb::ProbeResult&)>;

milliseconds planned_time(const pb::ProbePlan& plan) {
  return milliseconds(plan.milliseconds()) * plan.steps_size();
}

pb::ProbeEnd describe_end(const Links& links) {
  pb::ProbeEnd end;
  end.set_version(FRAMEWIRE_VERSION);
  end.set_newest_protocol(kProtocolVersions.newest);
  for (const std::unique_ptr<Link>& link : links) {
    const LinkFacts facts = link->facts();
    pb::ProbeEnd::Lane& lane = *end.add_lanes();
    lane.set_port(facts.port);
    lane.set_fabric(facts.fabric);
    lane.set_firmware(facts.firmware);
    lane.set_gigabits(facts.gigabits);
    lane.set_mtu(facts.mtu);
    lane.set_initiator_depth(facts.initiator_depth);
    lane.set_responder_resources(facts.responder_resources);
  }
  return end;
}

pb::ProbeResult sum_up(const pb::ProbePlan::Step& step, uint32_t slots, const std::vector<Lap>& laps) {
  pb::ProbeResult result;
  result.set_size(step.size());
  result.set_depth(std::min(step.depth(), slots));
  Lap all;
  for (const Lap& lap : laps) {
    result.add_lane_parcels(lap.parcels);
    all.began = std::min(all.began, lap.began);
    all.ended = std::max(all.ended, lap.ended);
    all.round_trips.insert(all.round_trips.end(), lap.round_trips.begin(), lap.round_trips.end());
  }
  const auto percentile = [&trips = all.round_trips](size_t percent) {
    const auto at = trips.begin() + static_cast<ptrdiff_t>((trips.size() - 1) * percent / 100);
    std::nth_element(trips.begin(), at, trips.end());
    return nanoseconds(*at).count();
  };
  result.set_nanoseconds(nanoseconds(all.ended - all.began).count());
  result.set_least_nanoseconds(percentile(0));
  result.set_median_nanoseconds(percentile(50));
  result.set_p99_nanoseconds(percentile(99));
  return result;
}

// One end of a probe, whichever program it is in. The two tallies count parcels as files that landed.
class ProbeSession {
 public:
  ProbeSession(const pb::ProbePlan& plan, Conversation& conversation)
      : conversation_(conversation),
        board_{plan},
        deadline_(Clock::now() + planned_time(plan) + kDrainAllowance) {}

  // Returns the bytes that crossed.
  uint64_t run(LaneSet& lanes, bool sends, const OnResult& on_result) {
    try {
      board_.laps.resize(lanes.links.size());
      crew_.start(lanes, conversation_, [this, sends](LaneThread& thread) {
        return (sends ? make_probe_sender : make_probe_checker)(thread, board_);
      });
      return sends ? send(lanes.slots, on_result) : check(on_result);
    } catch (const std::exception& exception) {
      conversation_.abort(
          as_error(exception));  // While the lanes are open, so that the peer hears the cause.
      throw;
    }
  }

 private:
  uint64_t send(uint32_t slots, const OnResult& on_result) {
    pb::Message closing;
    pb::Tally& tally = *closing.mutable_tally();
    for (const pb::ProbePlan::Step& step : board_.plan.steps()) {
      run_step();
      pb::Message message;
      const pb::ProbeResult& result = *message.mutable_probe_result() = sum_up(step, slots, board_.laps);
      for (const uint64_t parcels : result.lane_parcels()) {
        tally.set_landed(tally.landed() + parcels);
        tally.set_landed_bytes(tally.landed_bytes() + parcels * step.size());
      }
      conversation_.send(message);
      on_result(result);
    }
    crew_.stop();
    conversation_.send(closing);
    const pb::Message answer = receive();
    if (!answer.has_tally()) Conversation::refuse(answer);
    require_agreement(tally, answer.tally());
    return tally.landed_bytes();
  }

  void run_step() {
    std::unique_lock lock(board_.mutex);
    board_.lanes_running = board_.laps.size();
    ++board_.steps_begun;
    crew_.wake();
    while (!board_.lap_ended.wait_for(lock, kPeerCheckInterval, [&] { return board_.lanes_running == 0; })) {
      conversation_.expect_silence();
      require_time_left();
    }
  }

  uint64_t check(const OnResult& on_result) {
    for (int step = 0; step < board_.plan.steps_size(); ++step) {
      const pb::Message message = receive();
      if (!message.has_probe_result()) Conversation::refuse(message);
      on_result(message.probe_result());
    }
    const pb::Message closing = receive();
    if (!closing.has_tally()) Conversation::refuse(closing);
    crew_.stop();
    pb::Message answer;
    answer.mutable_tally()->set_landed(board_.parcels_checked);
    answer.mutable_tally()->set_landed_bytes(board_.bytes_checked);
    conversation_.send(answer);
    require_agreement(answer.tally(), closing.tally());
    return board_.bytes_checked;
  }

  pb::Message receive() {
    pb::Message message = conversation_.receive(deadline_);
    require_time_left();
    return message;
  }

  void require_time_left() const {
    if (Clock::now() < deadline_) return;
    fail(Kind::peer_lost,
         "the probe overran its time by {} s; on a slow link, give smaller --sizes or --depths",
         kDrainAllowance.count());
  }

  Conversation& conversation_;
  ProbeBoard board_;
  const Deadline deadline_;
  Helpers helpers_;
  Crew crew_{helpers_};
};

}  // namespace

void check_probe_plan(const pb::ProbePlan& plan, Kind kind) {
  if (plan.steps().empty() || plan.steps_size() > kMostProbeSteps)
    fail(kind, "a probe has 1 to {} steps, one for each size at each depth, not {}", kMostProbeSteps,
         plan.steps_size());
  if (planned_time(plan) > kMostProbeTime)
    fail(kind, "a probe lasts at most {} s each way; give fewer steps or fewer --seconds",
         kMostProbeTime.count());
  for (const pb::ProbePlan::Step& step : plan.steps()) {
    if (step.size() == 0 || step.size() > kExtentBytes || step.depth() == 0 || step.depth() > kMostSlots)
      fail(kind, "a probe's sizes are 1 to {} bytes, and its depths 1 to {}", kExtentBytes, kMostSlots);
  }
}

void lead_probe(const pb::ProbePlan& plan, Conversation& conversation, LaneSet& lanes, ProbeRun& run) {
  pb::Message message;
  *message.mutable_probe_plan() = plan;
  conversation.send(message);
  const pb::ProbeEnd far = conversation.expect(pb::Message::kProbeEnd).probe_end();
  const int lane_count = static_cast<int>(lanes.links.size());
  if (far.lanes_size() != lane_count) fail(Kind::protocol, "the service described other lanes than ours");
  run.near = describe_end(lanes.links);
  run.far = far;
  ProbeSession(plan, conversation).run(lanes, plan.client_sends(), [&](const pb::ProbeResult& result) {
    run.results.push_back(result);
  });
}

uint64_t serve_probe(Conversation& conversation, LaneSet& lanes) {
  pb::Message message = conversation.receive(Clock::now() + kSilenceLimit);
  if (!message.has_probe_plan()) Conversation::refuse(message);
  const pb::ProbePlan plan = message.probe_plan();
  check_probe_plan(plan, Kind::refused);
  if (lanes.links.empty()) fail(Kind::protocol, "a probe needs a lane");
  *message.mutable_probe_end() = describe_end(lanes.links);
  conversation.send(message);
  return ProbeSession(plan, conversation).run(lanes, !plan.client_sends(), [](const pb::ProbeResult&) {});
}

}  // namespace fw
