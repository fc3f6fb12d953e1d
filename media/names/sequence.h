// Groups the names in one folder into frame sequences.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fw::media {

// What the names of a sequence have in common.
struct Shape {
  std::string prefix;
  std::string suffix;
  size_t padding = 1;  // The least width of the number, its sign included.

  std::string pattern() const;  // As printf takes it: "a.%04d.exr".
  std::string name(int64_t frame) const;
  // The frame whose name is exactly `name`, if any.
  std::optional<int64_t> frame_of(std::string_view name) const;
};

struct Frame {
  int64_t number = 0;
  size_t file = 0;  // The name's place in the caller's list.
};

struct Sequence {
  Shape shape;
  std::vector<Frame> frames;  // Ascending.

  std::vector<int64_t> numbers() const;
};

// Every name is in exactly one place. Both lists are sorted by name.
struct Grouping {
  std::vector<Sequence> sequences;
  std::vector<size_t> others;
};

// Whether the extension is of a format that holds one frame to a file. Numbered sound files, clips and
// documents are not frames, and their numbers have no gaps.
bool is_frame_name(std::string_view name);

// In lower case, without the dot.
std::string extension_of(std::string_view name);

// The names must be distinct.
Grouping group_names(std::span<const std::string_view> names);

// The names that are a number between `prefix` and `suffix`, as one sequence for each padding.
std::vector<Sequence> sequences_between(std::string_view prefix, std::string_view suffix,
                                        std::span<const std::string_view> names);

}  // namespace fw::media
