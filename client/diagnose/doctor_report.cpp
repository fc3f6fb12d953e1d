// What the doctor found, for people and for programs.
#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "client/diagnose/doctor.h"

namespace fw {
namespace {

using Json = nlohmann::ordered_json;
using Level = Finding::Level;

const char* name_of(Level level) {
  return std::array{"ok", "warning", "problem"}.at(static_cast<size_t>(level));
}

Json json_of(const Diagnosis::Port& port) {
  Json gids = Json::array();
  for (const RdmaPort::Gid& gid : port.gids)
    gids.push_back({{"gid", gid.text}, {"type", gid.type}, {"interface", lossless_utf8(gid.interface)}});
  return {{"port", lossless_utf8(port.name())},
          {"fabric", name_of(port.fabric)},
          {"firmware", lossless_utf8(port.firmware)},
          {"state", std::array{"down", "unconfigured", "active"}.at(static_cast<size_t>(port.state))},
          {"gigabits_per_second", port.gigabits},
          {"mtu", port.mtu},
          {"numa_node", port.numa_node < 0 ? Json() : Json(port.numa_node)},
          {"addresses", port.addresses},
          {"gids", gids}};
}

}  // namespace

std::string Diagnosis::text() const {
  std::string text;
  for (const Finding& finding : findings) {
    const std::string subject = finding.subject.empty() ? "" : finding.subject + ": ";
    text += fmt::format("{:<9}{:<11}{}\n", name_of(finding.level), finding.check,
                        printable(subject + finding.message));
    if (!finding.cure.empty()) text += fmt::format("{:<20}cure: {}\n", "", printable(finding.cure));
  }
  return text + fmt::format("\n{}: {}, {}.\n", exit_status() == 0 ? "Ready" : "NOT READY",
                            count_of(count(Level::problem), "problem"),
                            count_of(count(Level::warning), "warning"));
}

std::string Diagnosis::json() const {
  Json object{
      {"status", exit_status()}, {"findings", Json::array()}, {"ports", Json::array()}, {"disk", nullptr}};
  for (const Finding& finding : findings) {
    object["findings"].push_back(
        {{"level", name_of(finding.level)},
         {"check", finding.check},
         {"subject", lossless_utf8(finding.subject)},
         {"message", lossless_utf8(finding.message)},
         {"cure", finding.cure.empty() ? Json() : Json(lossless_utf8(finding.cure))}});
  }
  for (const Port& port : ports) object["ports"].push_back(json_of(port));
  if (disk) {
    object["disk"] = {{"direct_io", disk->direct},
                      {"free_bytes", disk->free_bytes},
                      {"bytes", disk->bytes},
                      {"write_bytes_per_second", disk->write_rate},
                      {"read_bytes_per_second", disk->read_rate}};
  }
  return object.dump() + '\n';
}

}  // namespace fw
