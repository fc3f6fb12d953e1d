// Sequence patterns as printf, Houdini, Nuke, RV, fileseq, pyseq, Resolve and Flame write them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "media/names/frame_range.h"
#include "media/names/sequence.h"

namespace fw::media {

struct Match {
  Sequence sequence;           // Every frame among the names, in the range or not.
  std::optional<Spans> range;  // If the pattern has one.
};

// Whether a name has a place for a frame number.
bool is_pattern(std::string_view name);

// Nothing if no name fits. Refuses a pattern that leaves the padding open when two paddings fit.
std::optional<Match> match_pattern(std::string_view pattern, std::span<const std::string_view> names);

// The left and the right eye's path for one that holds %V or %v, and otherwise the path itself.
std::vector<std::string> expand_views(const std::string& path);

}  // namespace fw::media
