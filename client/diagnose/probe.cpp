#include "client/diagnose/probe.h"

#include <cmath>

#include "client/connect/dial.h"
#include "client/connect/race.h"
#include "transport/rdma/rdma.h"

namespace fw {
namespace {

constexpr std::chrono::seconds kFabricWait{10};

pb::ProbePlan plan_for(const ProbeOptions& options) {
  pb::ProbePlan plan;
  plan.set_seed(options.seed);
  plan.set_milliseconds(std::lround(options.seconds * 1000));
  plan.set_parcels(options.parcels);
  for (const uint32_t size : options.sizes) {
    for (const uint32_t depth : options.depths) {
      pb::ProbePlan::Step& step = *plan.add_steps();
      step.set_size(size);
      step.set_depth(depth);
    }
  }
  check_probe_plan(plan, Kind::usage);
  return plan;
}

std::vector<ProbeSummary::Answer> ask_fabric(const std::vector<Address>& addresses,
                                             const std::stop_token& stop) {
  Race<bool> race(stop);
  for (const Address& address : addresses) {
    race.enter([address](const std::stop_token& called_off) {
      ask_fabric_for_service(address, called_off);
      return true;
    });
  }
  race.await_all(Clock::now() + kFabricWait);
  std::vector<ProbeSummary::Answer> answers;
  for (const auto& entrant : race.finish()) {
    const bool present = entrant.prize.has_value();
    answers.push_back({addresses[answers.size()].text(), present, present ? "" : entrant.error.what()});
  }
  return answers;
}

std::string verdict_on(const std::vector<ProbeSummary::Answer>& answers) {
  std::string text = "No service answers on the fabric either";
  for (const ProbeSummary::Answer& answer : answers) {
    if (answer.present) {
      return fmt::format("The service IS there: it answers on the fabric at {}, so it is TCP that is blocked",
                         answer.address);
    }
    text += fmt::format("; at {}, {}", answer.address, answer.why_not);
  }
  return text;
}

}  // namespace

void probe(const ProbeOptions& options, Console& console, ProbeSummary& summary,
           const std::stop_token& stop) {
  summary.seed = options.seed;
  pb::ProbePlan plan = plan_for(options);
  Remote remote = Remote::parse(options.service);
  remote.volume = remote.folder = "";  // The address of a send will do.
  Dialler dialler(remote, load_key(options.key_file), options, console, summary, stop);
  const RingShape ring{
      RingShape::for_job(kMostFileBytes, options.lanes).lanes,
      std::max(kFewestSlots, *std::max_element(options.depths.begin(), options.depths.end()))};
  pb::Request request;
  request.set_probe(true);
  try {
    for (const bool up : {true, false}) {
      if (!(up ? options.up : options.down)) continue;
      plan.set_client_sends(up);
      dialler.session(request, ring, [&](Conversation& conversation, LaneSet& lanes) {
        console.note(up ? "probing from here to the service" : "probing from the service to here");
        lead_probe(plan, conversation, lanes, up ? summary.up : summary.down);
      });
    }
  } catch (const Error& error) {
    if (error.kind() != Kind::no_connection || dialler.has_answered() || options.transport == Transport::tcp)
      throw;
    if (!has_rdma_device())
      fail(error.kind(), "{}. This host has no RDMA device to ask the fabric with", error.what());
    summary.fabric = ask_fabric(dialler.guess_rdma_addresses(), stop);
    fail(error.kind(), "{}. {}", error.what(), verdict_on(summary.fabric));
  }
}

}  // namespace fw
