#include "client/summary.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace fw {
namespace {

using Json = nlohmann::ordered_json;

// A shorter job is mostly starting and finishing.
constexpr double kDiagnosableSeconds = 1;

std::string line_for(const Problem& problem) {
  return problem.file.empty() ? problem.message : fmt::format("{}: {}", problem.file, problem.message);
}

Json json_of(const std::vector<Problem>& problems) {
  Json list = Json::array();
  for (const Problem& problem : problems) {
    list.push_back({{"file", lossless_utf8(problem.file)},
                    {"kind", lossless_utf8(problem.kind)},
                    {"message", lossless_utf8(problem.message)}});
  }
  return list;
}

}  // namespace

void Summary::warn(const Problem& problem) {
  if (!warned_.insert(line_for(problem)).second) return;
  warnings_.push_back(problem);
  console_.alarm("warning: " + line_for(problem));
}

void Summary::error(const Problem& problem) {
  errors_.push_back(problem);
  console_.alarm(line_for(problem));
}

void Summary::end_with(const Error& cause) {
  ended_by_ = cause.kind();
  error(problem_with("", cause));
}

int Summary::exit_status() const {
  return ended_by_ ? fw::exit_status(*ended_by_) : errors_.empty() ? 0 : 1;
}

std::string Summary::text() const {
  const uint64_t settled = sent + skipped + failed + would_send.size();
  if (!transport || (ended_by_ && settled == 0 && bytes_sent == 0)) return {};
  std::string text;
  if (dry_run) {
    for (const std::string& path : would_send) text += printable(path) + '\n';
    text += fmt::format("Would send {} ({}).", count_of(would_send.size(), "file"),
                        format_bytes(would_send_bytes));
  } else {
    text = fmt::format("Sent {} ({}) in {} at {}/s over {}, {}.", count_of(sent, "file"),
                       format_bytes(bytes_sent), format_duration(seconds()),
                       format_bytes(bytes_sent / seconds()), transport == Transport::rdma ? "RDMA" : "TCP",
                       encrypted ? "encrypted" : "not encrypted");
  }
  stalls->close();
  if (bytes_sent > 0 && stalls->totals().total() >= kDiagnosableSeconds) {
    const Bottleneck bottleneck = stalls->bottleneck(we_send);
    text += fmt::format(" Bottleneck: {} ({:.0f}% of the time).", bottleneck.text, 100 * bottleneck.share);
  }
  if (skipped > 0) text += fmt::format(" Skipped {} already there.", count_of(skipped, "equal file"));
  if (exit_status() != 0) {
    const std::string unreached =
        settled < total ? fmt::format(", {} not sent", count_of(total - settled, "file")) : "";
    text +=
        fmt::format("\nNOT COMPLETE: {}{}. Keep the source.", count_of(errors_.size(), "error"), unreached);
  } else if (!dry_run) {
    text += "\nEverything is on the far disk, verified and flushed.";
  }
  return text + '\n';
}

std::string Summary::json() const {
  Json object{
      {"status", exit_status()},        {"transport", transport ? Json(name_of(*transport)) : Json()},
      {"encrypted", encrypted},         {"files", {{"sent", sent}, {"skipped", skipped}, {"failed", failed}}},
      {"bytes_sent", bytes_sent},       {"seconds", seconds()},
      {"reconnections", reconnections}, {"warnings", json_of(warnings_)},
      {"errors", json_of(errors_)}};
  stalls->close();
  if (bytes_sent > 0) {
    object["bottleneck"] = stalls->bottleneck(we_send).name;
    for (const Stall stall : kStalls)
      object["stalled_seconds"][std::string(name_of(stall))] = stalls->totals()[stall];
  }
  if (transport == Transport::tcp && !why_tcp.empty()) object["why_tcp"] = lossless_utf8(why_tcp);
  object["rails"] = Json::array();
  for (const RailUse& rail : rails) {
    object["rails"].push_back({{"port", lossless_utf8(rail.port)},
                               {"peer_port", lossless_utf8(rail.peer_port)},
                               {"address", rail.address},
                               {"lanes", rail.lanes},
                               {"lost", rail.lost}});
  }
  if (dry_run) {
    Json& list = object["would_send"] = Json::array();
    for (const std::string& path : would_send) list.push_back(lossless_utf8(path));
    object["would_send_bytes"] = would_send_bytes;
  }
  return object.dump() + '\n';
}

}  // namespace fw
