// What a probe found, for people and for programs.
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/text.h"
#include "client/diagnose/probe.h"

namespace fw {
namespace {

using Json = nlohmann::ordered_json;
using Lane = pb::ProbeEnd::Lane;

struct Step {
  std::string_view direction;
  const pb::ProbeResult& result;

  uint64_t parcels() const {
    return std::accumulate(result.lane_parcels().begin(), result.lane_parcels().end(), uint64_t{0});
  }
  uint64_t bytes() const { return parcels() * result.size(); }
  double seconds() const { return static_cast<double>(std::max<uint64_t>(result.nanoseconds(), 1)) / 1e9; }
  double rate() const { return static_cast<double>(bytes()) / seconds(); }
};

std::vector<Step> steps_of(const ProbeSummary& summary) {
  std::vector<Step> steps;
  for (const pb::ProbeResult& result : summary.up.results) steps.push_back({"up", result});
  for (const pb::ProbeResult& result : summary.down.results) steps.push_back({"down", result});
  return steps;
}

const ProbeRun& first_run(const ProbeSummary& summary) {
  return summary.up.near.lanes().empty() ? summary.down : summary.up;
}

uint32_t protocol_of(const ProbeRun& run) {
  return std::min(run.near.newest_protocol(), run.far.newest_protocol());
}

double microseconds(uint64_t nanoseconds) {
  return static_cast<double>(nanoseconds) / 1e3;
}

std::string describe_size(uint32_t bytes) {
  if (bytes % (1 << 20) == 0) return fmt::format("{} MiB", bytes >> 20);
  return bytes % (1 << 10) == 0 ? fmt::format("{} KiB", bytes >> 10) : fmt::format("{} B", bytes);
}

std::string describe(const Lane& lane) {
  return printable(fmt::format("{}, {} at {:g} Gbit/s, MTU {}, read depths {} out and {} in{}", lane.port(),
                               lane.fabric(), lane.gigabits(), lane.mtu(), lane.initiator_depth(),
                               lane.responder_resources(),
                               lane.firmware().empty() ? "" : ", firmware " + lane.firmware()));
}

std::string describe_rails(const ProbeRun& run) {
  std::string text;
  std::set<std::string> seen;
  for (int lane = 0; lane < run.near.lanes_size(); ++lane) {
    const std::string ends = fmt::format("  here:  {}\n  there: {}\n", describe(run.near.lanes(lane)),
                                         describe(run.far.lanes(lane)));
    if (seen.insert(ends).second) text += fmt::format("Rail {}\n{}", seen.size(), ends);
  }
  return text;
}

Json json_of(const pb::ProbeEnd& end, bool rdma) {
  if (end.lanes().empty()) return nullptr;
  Json object{{"version", lossless_utf8(end.version())}};
  if (!rdma) return object;
  for (const Lane& lane : end.lanes()) {
    object["lanes"].push_back({{"port", lossless_utf8(lane.port())},
                               {"fabric", lossless_utf8(lane.fabric())},
                               {"firmware", lossless_utf8(lane.firmware())},
                               {"gigabits_per_second", lane.gigabits()},
                               {"mtu", lane.mtu()},
                               {"initiator_depth", lane.initiator_depth()},
                               {"responder_resources", lane.responder_resources()}});
  }
  return object;
}

Json json_of(const Step& step) {
  const pb::ProbeResult& result = step.result;
  return {
      {"direction", step.direction},
      {"size", result.size()},
      {"depth", result.depth()},
      {"parcels", step.parcels()},
      {"parcels_by_lane", std::vector<uint64_t>(result.lane_parcels().begin(), result.lane_parcels().end())},
      {"bytes", step.bytes()},
      {"seconds", step.seconds()},
      {"bytes_per_second", step.rate()},
      {"round_trip_microseconds",
       {{"least", microseconds(result.least_nanoseconds())},
        {"median", microseconds(result.median_nanoseconds())},
        {"p99", microseconds(result.p99_nanoseconds())}}}};
}

uint64_t bytes_checked(const std::vector<Step>& steps) {
  uint64_t bytes = 0;
  for (const Step& step : steps) bytes += step.bytes();
  return bytes;
}

}  // namespace

std::string ProbeSummary::text() const {
  const ProbeRun& run = first_run(*this);
  if (run.near.lanes().empty()) return {};
  const bool rdma = transport == Transport::rdma;
  std::string text = fmt::format("Framewire {} here and {} there, protocol {}, {} over {}\n",
                                 run.near.version(), printable(run.far.version()), protocol_of(run),
                                 count_of(run.near.lanes_size(), "lane"), rdma ? "RDMA" : "TCP");
  if (rdma) text += describe_rails(run);
  const std::vector<Step> steps = steps_of(*this);
  if (steps.empty()) return text;
  text += fmt::format("\n{:<9}{:>10}{:>7}{:>13}{:>9}{:>22}{:>11}{:>11}\n", "Direction", "Size", "Depth",
                      "Rate", "Gbit/s", "Round trip, us: least", "median", "p99");
  for (const Step& step : steps) {
    const pb::ProbeResult& result = step.result;
    text += fmt::format("{:<9}{:>10}{:>7}{:>11}/s{:>9.3f}{:>22.1f}{:>11.1f}{:>11.1f}\n", step.direction,
                        describe_size(result.size()), result.depth(), format_bytes(step.rate()),
                        step.rate() * 8 / 1e9, microseconds(result.least_nanoseconds()),
                        microseconds(result.median_nanoseconds()), microseconds(result.p99_nanoseconds()));
  }
  if (exit_status() != 0) return text + "\nThe probe did NOT pass.\n";
  return text +
         fmt::format("\nEvery byte of {} arrived as it was sent.\n", format_bytes(bytes_checked(steps)));
}

std::string ProbeSummary::json() const {
  const Json job = Json::parse(Summary::json());
  Json object;
  for (const char* shared : {"status", "transport", "why_tcp", "rails", "seconds", "warnings", "errors"}) {
    if (job.contains(shared)) object[shared] = job[shared];
  }
  const ProbeRun& run = first_run(*this);
  const bool rdma = transport == Transport::rdma;
  const std::vector<Step> steps = steps_of(*this);
  object["protocol"] = run.near.lanes().empty() ? Json() : Json(protocol_of(run));
  object["lanes"] = run.near.lanes_size();
  object["client"] = json_of(run.near, rdma);
  object["service"] = json_of(run.far, rdma);
  object["seed"] = seed;
  object["bytes_checked"] = bytes_checked(steps);
  object["steps"] = Json::array();
  for (const Step& step : steps) object["steps"].push_back(json_of(step));
  for (const Answer& answer : fabric) {
    object["fabric"].push_back({{"address", answer.address},
                                {"present", answer.present},
                                {"why_not", lossless_utf8(answer.why_not)}});
  }
  return object.dump() + '\n';
}

}  // namespace fw
