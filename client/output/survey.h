// What is known of each sequence and still, gathered for inspect and for reports.
#pragma once

#include "media/frames/review.h"
#include "media/helper/image_helper.h"
#include "transfer/source/scan.h"

namespace fw {

struct SurveyedClip {
  const media::Clip* clip = nullptr;
  media::Review review;
  media::Picture picture;  // OpenImageIO's description or, where it has none, the header's.

  // "4096x2160, R,G,B, 10-bit, uncompressed". Empty if nothing is known.
  std::string format() const;
  std::string timecodes() const;
  std::string playback() const;
};

using Survey = std::vector<SurveyedClip>;

Survey survey(const SourceTree& tree, std::span<const media::FrameFacts> facts);

// The frames and stills of formats whose structure is not known, which were checked only for being non-empty.
size_t count_barely_checked(const Survey& survey);

// Fills in each `picture`. Returns a warning if the helper failed.
std::optional<Problem> describe(Survey& survey, const SourceTree& tree, media::ImageHelpers& helpers);

// The files and links that are in no sequence.
std::vector<uint32_t> other_files(const SourceTree& tree);

std::string shown_path(const SourceTree& tree, uint32_t id);

}  // namespace fw
