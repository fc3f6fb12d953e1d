// Judges a sequence as a whole from the facts about its frames.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "media/frames/frame_check.h"
#include "media/names/selection.h"

namespace fw::media {

inline constexpr int kAssumedRate = 24;

struct Finding {
  int64_t frame = 0;
  Fault fault = Fault::none;
  std::string detail;
};

struct Review {
  uint64_t bytes = 0;
  Format format;
  std::vector<Frame> sound;  // The frames that are whole and of that format.
  float rate = 0;            // From the headers or from the timecode; 0 if neither tells.
  std::string first_timecode;
  std::string last_timecode;
  std::vector<Finding> findings;  // In frame order.

  // Bytes a second for real-time playback, at kAssumedRate if the rate is not known.
  double playback_rate(const Clip& clip) const;
};

// `facts` is indexed by Frame::file. Frames that were not checked are passed over.
Review review(const Clip& clip, std::span<const FrameFacts> facts);

// One problem for each finding.
std::vector<Problem> list_problems(const Clip& clip, const Review& review);

// One problem for each kind of finding, with the frames as ranges.
std::vector<Problem> fold_findings(const Clip& clip, const Review& review);

// One problem for the missing frames, and one for short handles.
std::vector<Problem> fold_gaps(const Clip& clip);

}  // namespace fw::media
