#include "client/output/survey.h"

#include <sys/stat.h>

#include "base/text.h"
#include "base/work_pool.h"

namespace fw {
namespace {

// Past this, a folder of stills is described from their headers alone.
constexpr size_t kMostDescribed = 2000;

// A helper takes 0.2 s to start, which is worth it only for many pictures.
constexpr size_t kDescribedPerHelper = 128;

}  // namespace

std::string SurveyedClip::format() const {
  if (picture.width == 0) return {};
  return fmt::format("{}x{}, {}, {}{}{}", picture.width, picture.height, picture.channels, picture.depth,
                     picture.compression.empty() ? "" : ", ", picture.compression);
}

std::string SurveyedClip::timecodes() const {
  if (review.first_timecode == review.last_timecode) return review.first_timecode;
  return review.first_timecode + " to " + review.last_timecode;
}

std::string SurveyedClip::playback() const {
  const double rate = review.playback_rate(*clip);
  const std::string fps = review.rate == 0 ? fmt::format("{} fps (assumed)", media::kAssumedRate)
                                           : fmt::format("{:.5g} fps", review.rate);
  return fmt::format("{}/s ({:.3g} Gbit/s) at {}", format_bytes(rate), rate * 8 / 1e9, fps);
}

Survey survey(const SourceTree& tree, std::span<const media::FrameFacts> facts) {
  Survey all;
  for (const media::Clip& clip : tree.clips) all.push_back({&clip, media::review(clip, facts), {}});
  return all;
}

std::optional<Problem> describe(Survey& survey, const SourceTree& tree, media::ImageHelpers& helpers) {
  WorkPool(usable_cores() - 1).for_each(survey.size(), kDescribedPerHelper, [&](size_t index) {
    const media::Review& review = survey[index].review;
    media::Picture& picture = survey[index].picture;
    if (review.sound.empty()) return;
    if (index < kMostDescribed || !survey[index].clip->is_still) {
      picture = helpers.ask(media::Task::describe, tree.local_path(review.sound.front().file));
    }
    const media::Format& format = review.format;
    if (picture.compression.empty() || picture.compression == "none")
      picture.compression = format.compression;
    if (picture.outcome == media::Outcome::done) return;
    picture.width = format.width;
    picture.height = format.height;
    picture.channels = count_of(format.channels, "channel");
    picture.depth = fmt::format("{}-bit", format.bits);
  });
  for (const SurveyedClip& one : survey) {
    if (one.picture.outcome == media::Outcome::lost) {
      return Problem{one.clip->pattern(), "undescribed", "not fully described: " + one.picture.message};
    }
  }
  return std::nullopt;
}

size_t count_barely_checked(const Survey& survey) {
  size_t count = 0;
  for (const SurveyedClip& one : survey)
    count += one.review.format.type.empty() ? one.review.sound.size() : 0;
  return count;
}

std::vector<uint32_t> other_files(const SourceTree& tree) {
  std::vector<bool> in_sequence(tree.entries.size());
  for (const media::Clip& clip : tree.clips) {
    for (const media::Frame frame : clip.sequence.frames) in_sequence[frame.file] = !clip.is_still;
  }
  std::vector<uint32_t> others;
  for (uint32_t id = 0; id < tree.entries.size(); ++id) {
    if (!in_sequence[id] && !S_ISDIR(tree.entries[id].state.mode)) others.push_back(id);
  }
  return others;
}

std::string shown_path(const SourceTree& tree, uint32_t id) {
  return media::shown_folder(tree.folders[tree.entries[id].folder].local) + tree.entries[id].name;
}

}  // namespace fw
