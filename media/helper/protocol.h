// What the client and the image helper say to each other, one packet each way for a picture.
//
// A request is a Task byte and a path. A reply is the fields of Reply, in order, each ended by a NUL.
#pragma once

#include <cstddef>

namespace fw::media {

inline constexpr const char* kHelperName = "framewire-image";
inline constexpr size_t kMostPacketBytes = 128 << 10;

enum class Task : char { describe = 'd', decode = 'D', thumbnail = 't' };

enum Reply : size_t {
  kOutcome,
  kMessage,
  kWidth,
  kHeight,
  kChannels,
  kDepth,
  kCompression,
  kJpegBase64,
  kReplyFields
};

enum class Outcome : char {
  done = 'y',
  cannot = '?',    // Says nothing against the picture.
  unopened = 'o',  // Its format's reader refused the header, as it does for some valid EXR and TIFF files.
  damaged = 'n',
  lost = 'x',  // The helper did not answer.
};

}  // namespace fw::media
