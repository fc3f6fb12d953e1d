// Sets of frame numbers. They are never enumerated, so 1-2000000000 costs what 1-2 does.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fw::media {

inline constexpr size_t kMostFrameDigits = 10;
inline constexpr size_t kMostSpans = 10'000;

// Inclusive, and `last` is on the step.
struct Span {
  int64_t first = 0;
  int64_t last = 0;
  int64_t step = 1;

  int64_t count() const { return (last - first) / step + 1; }
  bool operator==(const Span&) const = default;
};

using Spans = std::vector<Span>;

// Reads "1001-1100", "1-100x2", "1-5, 9" or "-3--1". The result is sorted.
std::optional<Spans> parse_range(std::string_view text);

bool contains(const Spans& range, int64_t frame);

// The `count` frames before and after each span.
Spans handles_of(const Spans& range, int64_t count);

// The frames of `range` that are not in `present`, which is ascending.
Spans missing_from(const Spans& range, std::span<const int64_t> present);

// Ascending frames as runs.
Spans runs_of(std::span<const int64_t> frames);

int64_t count_frames(const Spans& range);

// "1-5, 9". A long list is cut short, and says so.
std::string format_range(const Spans& range);

}  // namespace fw::media
