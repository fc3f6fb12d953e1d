#include "media/names/selection.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "media/names/pattern.h"

namespace fw::media {

std::string Clip::pattern() const {
  return folder + (is_still ? sequence.shape.prefix : sequence.shape.pattern());
}

std::string Clip::path_of(int64_t frame) const {
  return is_still ? pattern() : folder + sequence.shape.name(frame);
}

Clip select_frames(std::string folder, Sequence sequence, const std::optional<Spans>& range,
                   int64_t handles) {
  const std::vector<int64_t> present = sequence.numbers();
  Clip clip{.folder = std::move(folder), .sequence = std::move(sequence), .has_range = range.has_value()};
  if (!range) {
    if (!present.empty()) clip.missing = missing_from({{present.front(), present.back()}}, present);
    return clip;
  }
  const Spans extra = handles_of(*range, handles);
  clip.missing = missing_from(*range, present);
  clip.short_handles = missing_from(extra, present);
  std::erase_if(clip.sequence.frames, [&](Frame frame) {
    return !contains(*range, frame.number) && !contains(extra, frame.number);
  });
  return clip;
}

Clip select_pattern(const std::string& folder, const std::string& pattern,
                    const std::vector<std::string_view>& names, const Selection& selection) {
  std::optional<Match> match = match_pattern(pattern, names);
  if (!match) {
    const Grouping there = group_names(names);
    fail(Kind::refused, "the pattern '{}{}' matches nothing{}", folder, pattern,
         there.sequences.empty() ? "" : "; the folder has " + there.sequences[0].shape.pattern());
  }
  if (match->range && selection.frames) {
    fail(Kind::usage, "'{}' has a range of its own; give that or --frames, not both", pattern);
  }
  return select_frames(shown_folder(folder), std::move(match->sequence),
                       match->range ? match->range : selection.frames, selection.handles);
}

std::string shown_folder(std::string_view folder) {
  std::string shown = folder.starts_with('/') ? "/" : "";
  for (const std::string& part : split(folder, "/")) {
    if (part != ".") shown += part + '/';
  }
  return shown;
}

void require_whole_ranges(const std::vector<Clip>& clips) {
  for (const Clip& clip : clips) {
    if (!clip.has_range || clip.missing.empty()) continue;
    fail(Kind::refused,
         "{} is missing {} of the range given: {}; narrow the range, or leave it out to send what is there",
         clip.pattern(), count_of(count_frames(clip.missing), "frame"), format_range(clip.missing));
  }
}

void require_used(const Selection& selection, const std::vector<Clip>& clips) {
  if (std::any_of(clips.begin(), clips.end(), [](const Clip& clip) { return clip.has_range; })) return;
  if (selection.frames)
    fail(Kind::refused, "--frames was given, and the sources hold no sequence; name it as a pattern");
  if (selection.handles > 0) fail(Kind::usage, "--handles needs a range, from --frames or in a pattern");
}

}  // namespace fw::media
