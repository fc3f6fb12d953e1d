// The parsers of what users bring: frame headers, manifests, patterns, ranges and ignore rules. It takes
// them as they are saved, so real files serve as seeds.
#include "base/text.h"
#include "input.h"
#include "media/frames/frame_check.h"
#include "media/mhl/manifest.h"
#include "media/names/selection.h"
#include "storage/destination.h"

namespace fw {
namespace {

void fuzz_frame(ConstBytes bytes) {
  const std::optional<media::FrameFacts> whole = media::check_head("a.dpx", bytes, bytes.size());
  insist(whole.has_value(), "a check that has the whole file needs no more");
  const auto early = media::check_head("a.dpx", bytes.first(bytes.size() / 2), bytes.size());
  insist(!early || (whole && early->fault == whole->fault), "an answer from the head is the file's answer");
  // A huge size lets absurd geometry past the length checks.
  media::check_head("a.dpx", bytes, kMostFileBytes);
}

void fuzz_names(std::string_view text) {
  std::vector<std::string> lines = split(text.substr(0, 4 * kMostNameBytes), "\n");
  if (lines.empty()) return;
  const std::string pattern = lines[0];
  std::sort(lines.begin(), lines.end());
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  const std::vector<std::string_view> names(lines.begin(), lines.end());

  const media::Grouping grouping = media::group_names(names);
  size_t placed = grouping.others.size();
  for (const media::Sequence& sequence : grouping.sequences) placed += sequence.frames.size();
  insist(placed == names.size(), "grouping loses and invents no name");

  media::Selection selection{.frames = media::parse_range(names[0]), .handles = 8};
  selection.excluded.add(pattern);
  selection.excluded.covers(names.back(), false);
  const media::Clip clip = media::select_pattern("", pattern, names, selection);
  for (const media::Frame frame : clip.sequence.frames) {
    insist(clip.path_of(frame.number) == names[frame.file], "a pattern selects only names that were listed");
  }
}

void fuzz_manifest(std::string_view text) {
  const auto whole = [&] { return std::exchange(text, {}); };
  for (const mhl::Record& record : mhl::read_manifest(whole, UINT64_MAX).records) {
    const std::string path = "/" + record.path + "/";
    insist(!path.starts_with("//") && path.find("/../") == std::string::npos, "a path stays in its folder");
    for (const mhl::Hash& hash : record.hashes) insist(!hash.bytes().empty(), "a hash has bytes");
  }
}

}  // namespace

void fuzz(Input& input) {
  const ConstBytes bytes = input.take();
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  fuzz_frame(bytes);
  text.find('<') < 4 ? fuzz_manifest(text) : fuzz_names(text);
}

}  // namespace fw
