// What --json prints, for every command. It is all here since the library is slow to compile.
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "client/browse.h"
#include "client/copy/fan_out.h"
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
    Json& missing = object["missing"] = Json::array();
    for (const media::Span& span : clip.missing) missing.push_back({span.first, span.last});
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

}  // namespace

std::string Summary::json() const {
  Json object{
      {"status", exit_status()},        {"transport", transport ? Json(name_of(*transport)) : Json()},
      {"encrypted", encrypted},         {"files", {{"sent", sent}, {"skipped", skipped}, {"failed", failed}}},
      {"bytes_sent", bytes_sent},       {"seconds", seconds()},
      {"reconnections", reconnections}, {"warnings", json_of(warnings())},
      {"errors", json_of(errors())}};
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
  if (shard) object["shard"] = {{"number", shard->number}, {"count", shard->count}};
  object["frames_sent"] = frames_sent;
  for (const mhl::Sealed::Generation& generation : generations) {
    object["manifests"].push_back(
        {{"path", lossless_utf8(generation.manifest.path)}, {"c4", generation.manifest.c4.text}});
  }
  if (dry_run) {
    object["would_send"] = json_of(would_send);
    object["would_send_bytes"] = would_send_bytes;
  }
  return object.dump() + '\n';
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
    Json& own = object["destinations"].emplace_back(Json::parse(branch.summary.json()));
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
    Json missing = Json::array();
    for (const media::Span& span : clip.missing) missing.push_back({span.first, span.last});
    object["sequences"].push_back({{"pattern", lossless_utf8(clip.sequence.shape.pattern())},
                                   {"first", frames.front().number},
                                   {"last", frames.back().number},
                                   {"count", frames.size()},
                                   {"missing", std::move(missing)},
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

}  // namespace fw
