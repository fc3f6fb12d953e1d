// Which frames of which sequences a job takes.
#pragma once

#include <optional>

#include "media/names/frame_range.h"
#include "media/names/ignore.h"
#include "media/names/sequence.h"

namespace fw::media {

struct Selection {
  std::optional<Spans> frames;  // For every sequence.
  int64_t handles = 0;
  IgnoreList excluded;
};

// A sequence among the files of a job, or a picture on its own.
struct Clip {
  std::string folder;  // As it is shown: empty, or with a slash at the end.
  Sequence sequence;   // A still has one frame, and its whole name as the prefix.
  bool is_still = false;
  bool has_range = false;  // From the user. Then `missing` is what that range lacks, and otherwise the gaps.
  Spans missing;
  Spans short_handles;  // Handles that were asked for and do not exist.

  std::string pattern() const;
  std::string path_of(int64_t frame) const;
};

// Keeps the frames of the range and its handles, or all if there is no range.
Clip select_frames(std::string folder, Sequence sequence, const std::optional<Spans>& range, int64_t handles);

// The frames among `names` that a pattern selects. Refuses one that matches nothing.
Clip select_pattern(const std::string& folder, const std::string& pattern,
                    const std::vector<std::string_view>& names, const Selection& selection);

// "shot/." becomes "shot/", and "." nothing.
std::string shown_folder(std::string_view folder);

// Refuses if frames are missing from a range that the user gave.
void require_whole_ranges(const std::vector<Clip>& clips);

// Refuses a range or handles that applied to nothing, since then all would be taken and not some.
void require_used(const Selection& selection, const std::vector<Clip>& clips);

}  // namespace fw::media
