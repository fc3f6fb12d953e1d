// What a probe found.
#include <numeric>

#include "base/text.h"
#include "client/diagnose/probe.h"

namespace fw {
namespace {

using Lane = pb::ProbeEnd::Lane;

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

}  // namespace

uint64_t ProbeSummary::Step::parcels() const {
  return std::accumulate(result.lane_parcels().begin(), result.lane_parcels().end(), uint64_t{0});
}

std::vector<ProbeSummary::Step> ProbeSummary::steps() const {
  std::vector<Step> all;
  for (const pb::ProbeResult& result : up.results) all.push_back({"up", result});
  for (const pb::ProbeResult& result : down.results) all.push_back({"down", result});
  return all;
}

uint32_t ProbeSummary::protocol() const {
  return std::min(first_run().near.newest_protocol(), first_run().far.newest_protocol());
}

uint64_t ProbeSummary::bytes_checked() const {
  uint64_t bytes = 0;
  for (const Step& step : steps()) bytes += step.bytes();
  return bytes;
}

std::string ProbeSummary::text() const {
  const ProbeRun& run = first_run();
  if (run.near.lanes().empty()) return {};
  const bool rdma = transport == Transport::rdma;
  std::string text = fmt::format("Framewire {} here and {} there, protocol {}, {} over {}\n",
                                 run.near.version(), printable(run.far.version()), protocol(),
                                 count_of(run.near.lanes_size(), "lane"), rdma ? "RDMA" : "TCP");
  if (rdma) text += describe_rails(run);
  if (steps().empty()) return text;
  text += fmt::format("\n{:<9}{:>10}{:>7}{:>13}{:>9}{:>22}{:>11}{:>11}\n", "Direction", "Size", "Depth",
                      "Rate", "Gbit/s", "Round trip, us: least", "median", "p99");
  for (const Step& step : steps()) {
    const pb::ProbeResult& result = step.result;
    text += fmt::format("{:<9}{:>10}{:>7}{:>11}/s{:>9.3f}{:>22.1f}{:>11.1f}{:>11.1f}\n", step.direction,
                        describe_size(result.size()), result.depth(), format_bytes(step.rate()),
                        step.rate() * 8 / 1e9, result.least_nanoseconds() / 1e3,
                        result.median_nanoseconds() / 1e3, result.p99_nanoseconds() / 1e3);
  }
  if (exit_status() != 0) return text + "\nThe probe did NOT pass.\n";
  return text + fmt::format("\nEvery byte of {} arrived as it was sent.\n", format_bytes(bytes_checked()));
}

}  // namespace fw
