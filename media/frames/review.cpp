#include "media/frames/review.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"

namespace fw::media {
namespace {

// The first frame sets the format, unless it and its like are a few strays such as a slate.
Format usual_format(const std::vector<Frame>& whole, std::span<const FrameFacts> facts) {
  std::map<Format, size_t> counts;
  for (const Frame frame : whole) ++counts[facts[frame.file].format];
  const auto commonest = std::max_element(counts.begin(), counts.end(),
                                          [](const auto& a, const auto& b) { return a.second < b.second; });
  const Format& first = facts[whole.front().file].format;
  const bool strays = commonest->second > (counts[first] == 1 ? 1 : 4 * counts[first]);
  return strays ? commonest->first : first;
}

std::string describe_change(const Format& format, const Format& usual) {
  if (format.text() == usual.text()) return "has other channels, packing or byte order than the rest";
  return fmt::format("is {}; the rest are {}", format.text(), usual.text());
}

struct Stamp {
  int64_t frame;
  Timecode timecode;
};

// The places where the timecode does not run on. One stray frame is one break, not two.
std::vector<size_t> find_breaks(const std::vector<Stamp>& stamps, Counting counting) {
  const auto runs_on = [&](size_t from, size_t to) {
    return stamps[to].timecode.follows(stamps[from].timecode, stamps[to].frame - stamps[from].frame,
                                       counting);
  };
  std::vector<size_t> breaks;
  for (size_t at = 1; at < stamps.size(); ++at) {
    if (!runs_on(at - 1, at) && (at < 2 || !runs_on(at - 2, at))) breaks.push_back(at);
  }
  return breaks;
}

// Headers often state no rate, or not the timecode's, so the counting that fits best is taken.
Counting best_counting(const std::vector<Stamp>& stamps, float rate) {
  const int stated = rate == 0 ? kAssumedRate : static_cast<int>(std::lround(rate));
  const bool flagged = stated <= 30 && stamps.front().timecode.has_drop_flag();
  std::vector<Counting> countings{flagged ? Counting{30, true} : Counting{stated}};
  countings.insert(countings.end(), {{24}, {25}, {30}, {30, true}, {48}, {50}, {60}, {60, true}});
  if (stated > 30) countings.insert(countings.end(), {{stated / 2, false, true}, {30, true, true}});
  Counting best;
  size_t fewest = SIZE_MAX;
  for (size_t index = 0; index < countings.size() && fewest > 0; ++index) {
    const size_t breaks = find_breaks(stamps, countings[index]).size();
    if (breaks < fewest) best = countings[index];
    fewest = std::min(fewest, breaks);
  }
  return best;
}

void review_timecode(const std::vector<Frame>& whole, std::span<const FrameFacts> facts, Review& review) {
  std::vector<Stamp> stamps;
  for (const Frame frame : whole) {
    if (const auto& timecode = facts[frame.file].timecode) stamps.push_back({frame.number, *timecode});
  }
  if (stamps.empty()) return;
  // One value throughout is a label, not a clock; and if it is zero, a field that was left blank.
  if (std::all_of(stamps.begin(), stamps.end(),
                  [&](Stamp one) { return one.timecode == stamps[0].timecode; })) {
    if (stamps[0].timecode.is_zero()) return;
    review.first_timecode = stamps[0].timecode.text(best_counting({stamps[0]}, review.rate));
    review.last_timecode = review.first_timecode;
    return;
  }
  const Counting counting = best_counting(stamps, review.rate);
  review.first_timecode = stamps.front().timecode.text(counting);
  review.last_timecode = stamps.back().timecode.text(counting);
  if (review.rate == 0 && stamps.size() > static_cast<size_t>(counting.base)) {
    review.rate = static_cast<float>(counting.base / (counting.drop ? 1.001 : 1));
  }
  for (const size_t at : find_breaks(stamps, counting)) {
    review.findings.push_back(
        {stamps[at].frame, Fault::timecode_break,
         fmt::format("has timecode {}, after {} at frame {}", stamps[at].timecode.text(counting),
                     stamps[at - 1].timecode.text(counting), stamps[at - 1].frame)});
  }
  for (const Frame frame : review.sound) {
    if (!facts[frame.file].timecode) {
      review.findings.push_back(
          {frame.number, Fault::timecode_break, "has no timecode, and other frames do"});
    }
  }
}

std::string frames_text(const Spans& frames) {
  const int64_t count = count_frames(frames);
  return count == 1 ? "frame " + format_range(frames)
                    : fmt::format("{} ({})", count_of(count, "frame"), format_range(frames));
}

}  // namespace

double Review::playback_rate(const Clip& clip) const {
  const size_t frames = std::max<size_t>(clip.sequence.frames.size(), 1);
  return static_cast<double>(bytes) / static_cast<double>(frames) * (rate == 0 ? kAssumedRate : rate);
}

Review review(const Clip& clip, std::span<const FrameFacts> facts) {
  Review result;
  std::vector<Frame> whole;
  for (const Frame frame : clip.sequence.frames) {
    const FrameFacts& one = facts[frame.file];
    result.bytes += one.size;
    if (one.fault != Fault::none) {
      result.findings.push_back({frame.number, one.fault, one.detail});
    } else if (one.checked) {
      whole.push_back(frame);
    }
  }
  if (whole.empty()) return result;

  result.format = usual_format(whole, facts);
  for (const Frame frame : whole) {
    const Format& format = facts[frame.file].format;
    if (format == result.format) {
      result.sound.push_back(frame);
    } else {
      result.findings.push_back({frame.number, Fault::format_change, describe_change(format, result.format)});
    }
  }
  result.rate = facts[result.sound.front().file].rate;
  review_timecode(whole, facts, result);
  std::stable_sort(result.findings.begin(), result.findings.end(),
                   [](const Finding& a, const Finding& b) { return a.frame < b.frame; });
  return result;
}

std::vector<Problem> list_problems(const Clip& clip, const Review& review) {
  std::vector<Problem> problems;
  problems.reserve(review.findings.size());
  for (const Finding& finding : review.findings) {
    problems.push_back({clip.path_of(finding.frame), std::string(name_of(finding.fault)), finding.detail});
  }
  return problems;
}

std::vector<Problem> fold_gaps(const Clip& clip) {
  std::vector<Problem> problems;
  if (!clip.missing.empty())
    problems.push_back({clip.pattern(), "gap", "missing " + frames_text(clip.missing)});
  if (!clip.short_handles.empty()) {
    problems.push_back({clip.pattern(), "gap", "the handles lack " + frames_text(clip.short_handles)});
  }
  return problems;
}

std::vector<Problem> fold_findings(const Clip& clip, const Review& review) {
  std::vector<Problem> problems;
  std::map<Fault, std::vector<const Finding*>> by_fault;
  for (const Finding& finding : review.findings) by_fault[finding.fault].push_back(&finding);
  for (const auto& [fault, findings] : by_fault) {
    const Finding& first = *findings.front();
    std::string words(name_of(fault));
    std::replace(words.begin(), words.end(), '_', ' ');
    Problem problem{clip.path_of(first.frame), std::string(name_of(fault)), words + ": " + first.detail};
    if (findings.size() > 1) {
      std::vector<int64_t> frames;
      for (const Finding* finding : findings) frames.push_back(finding->frame);
      problem.file = clip.pattern();
      problem.message =
          fmt::format("{}: {}; frame {} {}", words, frames_text(runs_of(frames)), first.frame, first.detail);
    }
    problems.push_back(std::move(problem));
  }
  return problems;
}

}  // namespace fw::media
