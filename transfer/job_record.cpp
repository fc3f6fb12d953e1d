#include "transfer/job_record.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace fw {

std::string job_as_json(const pb::JobRecord& job, const std::string& path) {
  using Json = nlohmann::ordered_json;
  const auto text = [](const std::string& bytes) {
    return bytes.empty() ? Json() : Json(lossless_utf8(bytes));
  };
  Json object{{"id", text(job.id())},
              {"state", text(job.state())},
              {"direction", text(job.direction())},
              {"key", text(job.key())},
              {"peer", text(job.peer())},
              {"volume", text(job.volume())},
              {"folder", lossless_utf8(job.folder())},
              {"transport", text(job.transport())},
              {"encrypted", job.encrypted()},
              {"started", job.started()},
              {"seconds", job.seconds()},
              {"sessions", job.sessions()},
              {"files", {{"landed", job.landed()}, {"skipped", job.skipped()}, {"failed", job.failed()}}},
              {"frames", job.frames()},
              {"bytes", job.bytes()},
              {"total_files", job.total_files()},
              {"total_bytes", job.total_bytes()},
              {"bottleneck", text(job.bottleneck())},
              {"error", Json()}};
  if (job.has_fault())
    object["error"] = {{"kind", text(job.fault().kind())}, {"message", text(job.fault().message())}};
  if (job.has_playable_through()) object["playable_through"] = job.playable_through();
  if (!path.empty()) object["path"] = text(path);
  return object.dump();
}

}  // namespace fw
