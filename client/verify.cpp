#include "client/verify.h"

#include "base/text.h"

namespace fw {

std::vector<std::string> VerifySummary::files_that_are(std::string_view kind) const {
  std::vector<std::string> files;
  for (const Problem& problem : found.problems) {
    if (problem.kind == kind) files.push_back(problem.file);
  }
  return files;
}

std::string VerifySummary::text() const {
  if (was_ended()) return {};
  const auto bytes = static_cast<double>(bytes_read);
  std::string text =
      fmt::format("Verified {} against {}; read {} in {} at {}/s.\n", count_of(found.verified, "file"),
                  count_of(found.manifests, "manifest"), format_bytes(bytes), format_duration(seconds()),
                  format_bytes(bytes / seconds()));
  if (errors().empty()) return text + "Nothing is altered, missing or new.\n";
  const size_t altered = files_that_are("altered").size();
  const size_t missing = files_that_are("missing").size();
  const size_t added = files_that_are("new").size();
  const size_t other = errors().size() - altered - missing - added;
  return text + fmt::format("NOT VERIFIED: {} altered, {} missing, {} new{}.\n", altered, missing, added,
                            other == 0 ? "" : ", " + count_of(other, "other error"));
}

void verify(const std::string& target, Console& console, VerifySummary& summary,
            const std::stop_token& stop) {
  mhl::VerifyProgress progress;
  {
    const Console::Meter meter(console, [&] {
      return ProgressSample{progress.files, progress.total_files, progress.bytes, progress.total_bytes};
    });
    summary.found = mhl::verify(target, progress, stop);
  }
  summary.bytes_read = progress.bytes;
  for (const Problem& problem : summary.found.problems) summary.error(problem);
  if (summary.found.size_only > 0) {
    summary.warn({"", "no_hash",
                  fmt::format("the manifest has no hash for {}, so only the size was compared",
                              count_of(summary.found.size_only, "file"))});
  }
}

}  // namespace fw
