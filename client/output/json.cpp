// What --json prints, for every command. It is all here since the library is slow to compile.
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "client/browse.h"
#include "client/copy/fan_out.h"
#include "client/diagnose/doctor.h"
#include "client/diagnose/probe.h"
#include "client/inspect.h"
#include "client/output/summary.h"
#include "client/verify.h"
#include "transfer/job_record.h"

namespace fw {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const std::vector<Problem>& problems) {
  Json list = Json::array();
  for (const Problem& problem : problems) {
    list.push_back({{"file", lossless_utf8(problem.file)},
                    {"kind", lossless_utf8(problem.kind)},
                    {"message", lossless_utf8(problem.message)}});
  }
  return list;
}

Json json_of(const std::vector<std::string>& names) {
  Json list = Json::array();
  for (const std::string& name : names) list.push_back(lossless_utf8(name));
  return list;
}

Json json_of(const media::Spans& spans) {
  Json list = Json::array();
  for (const media::Span& span : spans) list.push_back({span.first, span.last});
  return list;
}

// What is not known is null.
Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(lossless_utf8(text));
}

Json json_of(const SurveyedClip& one) {
  const media::Clip& clip = *one.clip;
  const std::vector<media::Frame>& frames = clip.sequence.frames;
  Json object{{clip.is_still ? "file" : "pattern", lossless_utf8(clip.pattern())}};
  if (!clip.is_still) {
    object["first"] = frames.empty() ? Json() : Json(frames.front().number);
    object["last"] = frames.empty() ? Json() : Json(frames.back().number);
    object["count"] = frames.size();
    object["missing"] = json_of(clip.missing);
    object["playback_bytes_per_second"] = std::llround(one.review.playback_rate(clip));
  }
  const bool described = one.picture.width != 0;
  object["bytes"] = one.review.bytes;
  object["width"] = described ? Json(one.picture.width) : Json();
  object["height"] = described ? Json(one.picture.height) : Json();
  object["channels"] = or_null(one.picture.channels);
  object["depth"] = or_null(one.picture.depth);
  object["compression"] = or_null(one.picture.compression);
  object["fps"] = one.review.rate == 0 ? Json() : Json(std::round(one.review.rate * 1e3) / 1e3);
  object["timecode"] = one.review.first_timecode.empty()
                           ? Json()
                           : Json{{"first", one.review.first_timecode}, {"last", one.review.last_timecode}};
  return object;
}

Json json_of(const RailUse& rail) {
  return {{"port", lossless_utf8(rail.port)},
          {"peer_port", lossless_utf8(rail.peer_port)},
          {"address", rail.address},
          {"lanes", rail.lanes},
          {"lost", rail.lost}};
}

Json json_of(const Summary& job) {
  Json object{{"status", job.exit_status()},
              {"transport", job.transport ? Json(name_of(*job.transport)) : Json()},
              {"encrypted", job.encrypted},
              {"files", {{"sent", job.sent}, {"skipped", job.skipped}, {"failed", job.failed}}},
              {"bytes_sent", job.bytes_sent},
              {"seconds", job.seconds()},
              {"reconnections", job.reconnections},
              {"warnings", json_of(job.warnings())},
              {"errors", json_of(job.errors())}};
  job.stalls->close();
  if (job.bytes_sent > 0) {
    object["bottleneck"] = job.stalls->bottleneck(job.we_send).name;
    for (const Stall stall : kStalls)
      object["stalled_seconds"][std::string(name_of(stall))] = job.stalls->totals()[stall];
  }
  if (job.transport == Transport::tcp && !job.why_tcp.empty()) object["why_tcp"] = lossless_utf8(job.why_tcp);
  object["rails"] = Json::array();
  for (const RailUse& rail : job.rails) object["rails"].push_back(json_of(rail));
  if (job.shard) object["shard"] = {{"number", job.shard->number}, {"count", job.shard->count}};
  object["frames_sent"] = job.frames_sent;
  for (const mhl::Sealed::Generation& generation : job.generations) {
    object["manifests"].push_back(
        {{"path", lossless_utf8(generation.manifest.path)}, {"c4", generation.manifest.c4.text}});
  }
  if (job.dry_run) {
    object["would_send"] = json_of(job.would_send);
    object["would_send_bytes"] = job.would_send_bytes;
  }
  return object;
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

Json json_of(const pb::ProbeEnd& end, bool rdma) {
  if (end.lanes().empty()) return nullptr;
  Json object{{"version", lossless_utf8(end.version())}};
  if (!rdma) return object;
  for (const pb::ProbeEnd::Lane& lane : end.lanes()) {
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

Json json_of(const ProbeSummary::Step& step) {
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
       {{"least", result.least_nanoseconds() / 1e3},
        {"median", result.median_nanoseconds() / 1e3},
        {"p99", result.p99_nanoseconds() / 1e3}}}};
}

}  // namespace

std::string Summary::json() const {
  return json_of(*this).dump() + '\n';
}

std::string FanOutSummary::json() const {
  Json object{{"status", exit_status()},
              {"transport", nullptr},
              {"encrypted", true},
              {"files", {{"sent", 0}, {"skipped", 0}, {"failed", 0}}},
              {"bytes_sent", 0},
              {"seconds", seconds()},
              {"warnings", json_of(warnings())},
              {"errors", json_of(errors())},
              {"destinations", Json::array()}};
  const auto add = [](Json& sum, const Json& count) { sum = sum.get<uint64_t>() + count.get<uint64_t>(); };
  for (const Branch& branch : branches) {
    Json& own = object["destinations"].emplace_back(json_of(branch.summary));
    own["destination"] = lossless_utf8(branch.destination);
    if (object["transport"].is_null()) object["transport"] = own["transport"];
    object["encrypted"] = own["encrypted"];
    add(object["bytes_sent"], own["bytes_sent"]);
    for (const char* outcome : {"sent", "skipped", "failed"})
      add(object["files"][outcome], own["files"][outcome]);
    for (const char* list : {"warnings", "errors"}) {
      for (const Json& problem : own[list])
        object[list].emplace_back(problem)["destination"] = own["destination"];
    }
  }
  return object.dump() + '\n';
}

std::string Inspection::json() const {
  Json sequences = Json::array();
  Json stills = Json::array();
  std::vector<Problem> problems;
  for (const SurveyedClip& one : clips) {
    (one.clip->is_still ? stills : sequences).push_back(json_of(one));
    for (Problem& problem : media::list_problems(*one.clip, one.review))
      problems.push_back(std::move(problem));
  }
  std::vector<std::string> files;
  for (const uint32_t id : other_files(tree)) files.push_back(shown_path(tree, id));
  return Json{{"status", exit_status()},         {"sequences", std::move(sequences)},
              {"files", json_of(files)},         {"stills", std::move(stills)},
              {"problems", json_of(problems)},   {"seconds", seconds()},
              {"warnings", json_of(warnings())}, {"errors", json_of(errors())}}
             .dump() +
         '\n';
}

std::string Listing::json() const {
  Json object{{"status", exit_status()}};
  for (const char* list : {"volumes", "sequences", "files", "folders", "links"}) object[list] = Json::array();
  for (const pb::Answer::VolumeRights& volume : volumes) {
    object["volumes"].push_back(
        {{"name", lossless_utf8(volume.name())}, {"read", volume.read()}, {"write", volume.write()}});
  }
  for (const Clip& clip : clips) {
    const std::vector<media::Frame>& frames = clip.sequence.frames;
    object["sequences"].push_back({{"pattern", lossless_utf8(clip.sequence.shape.pattern())},
                                   {"first", frames.front().number},
                                   {"last", frames.back().number},
                                   {"count", frames.size()},
                                   {"missing", json_of(clip.missing)},
                                   {"bytes", clip.bytes},
                                   {"mtime", clip.mtime}});
  }
  for (const OfferedEntry& entry : others) {
    const bool file = entry.type() == OfferedEntry::FILE;
    const bool link = entry.type() == OfferedEntry::LINK;
    Json one{{"name", lossless_utf8(entry.name())}, {"mtime", entry.mtime_seconds()}};
    if (file) one["bytes"] = entry.size();
    if (link) one["target"] = lossless_utf8(entry.link_target());
    object[file ? "files" : link ? "links" : "folders"].push_back(std::move(one));
  }
  object["errors"] = json_of(errors());
  return object.dump() + '\n';
}

std::string JobList::json() const {
  Json list = Json::array();
  for (const pb::JobRecord& job : jobs) list.push_back(Json::parse(job_as_json(job)));
  return Json{{"status", exit_status()}, {"jobs", std::move(list)}, {"errors", json_of(errors())}}.dump() +
         '\n';
}

std::string VerifySummary::json() const {
  Json object{{"status", exit_status()}, {"manifests", found.manifests}, {"verified", found.verified}};
  for (const char* kind : {"altered", "missing", "new"}) object[kind] = json_of(files_that_are(kind));
  object["bytes_read"] = bytes_read;
  object["seconds"] = seconds();
  object["warnings"] = json_of(warnings());
  object["errors"] = json_of(errors());
  return object.dump() + '\n';
}

std::string ProbeSummary::json() const {
  const Json job = json_of(*this);
  Json object;
  for (const char* shared : {"status", "transport", "why_tcp", "rails", "seconds", "warnings", "errors"}) {
    if (job.contains(shared)) object[shared] = job[shared];
  }
  const ProbeRun& run = first_run();
  const bool rdma = transport == Transport::rdma;
  object["protocol"] = run.near.lanes().empty() ? Json() : Json(protocol());
  object["lanes"] = run.near.lanes_size();
  object["client"] = json_of(run.near, rdma);
  object["service"] = json_of(run.far, rdma);
  object["seed"] = seed;
  object["bytes_checked"] = bytes_checked();
  object["steps"] = Json::array();
  for (const Step& step : steps()) object["steps"].push_back(json_of(step));
  for (const Answer& answer : fabric) {
    object["fabric"].push_back({{"address", answer.address},
                                {"present", answer.present},
                                {"why_not", lossless_utf8(answer.why_not)}});
  }
  return object.dump() + '\n';
}

std::string Diagnosis::json() const {
  Json object{
      {"status", exit_status()}, {"findings", Json::array()}, {"ports", Json::array()}, {"disk", nullptr}};
  for (const Finding& finding : findings) {
    object["findings"].push_back({{"level", name_of(finding.level)},
                                  {"check", finding.check},
                                  {"subject", lossless_utf8(finding.subject)},
                                  {"message", lossless_utf8(finding.message)},
                                  {"cure", or_null(finding.cure)}});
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
