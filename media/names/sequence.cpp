#include "media/names/sequence.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <map>
#include <tuple>
#include <utility>

#include "media/names/frame_range.h"

namespace fw::media {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kNone = std::string_view::npos;

// A frame number as it is written in one name.
struct Numbered {
  Frame frame;
  size_t width = 0;
  bool padded = false;
};

std::optional<Numbered> read_number(std::string_view text, size_t file) {
  const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
  if (digits.empty() || digits.size() > kMostFrameDigits || digits.find_first_not_of(kDigits) != kNone) {
    return std::nullopt;
  }
  Numbered numbered{{0, file}, text.size(), digits.size() > 1 && digits[0] == '0'};
  std::from_chars(text.data(), text.data() + text.size(), numbered.frame.number);
  if (numbered.frame.number == 0 && digits.size() != text.size()) return std::nullopt;
  return numbered;
}

std::optional<Numbered> number_between(std::string_view prefix, std::string_view suffix,
                                       std::string_view name, size_t file) {
  const size_t fixed = prefix.size() + suffix.size();
  if (name.size() <= fixed || !name.starts_with(prefix) || !name.ends_with(suffix)) return std::nullopt;
  return read_number(name.substr(prefix.size(), name.size() - fixed), file);
}

// In "434-0001" the hyphen is part of the name; in "a.-001" it is a sign.
bool may_precede_sign(std::string_view prefix) {
  return prefix.ends_with('.') || prefix.ends_with('_');
}

// A number with no leading zero fits any padding up to its width, and joins the widest that is in use.
std::vector<Sequence> split_by_padding(std::string_view prefix, std::string_view suffix,
                                       const std::vector<Numbered>& family) {
  std::map<size_t, std::vector<Frame>> by_padding;
  size_t narrowest = kNone;
  for (const Numbered& one : family) {
    if (one.padded) by_padding.try_emplace(one.width);
    narrowest = std::min(narrowest, one.width);
  }
  if (!family.empty()) by_padding.try_emplace(narrowest);
  for (const Numbered& one : family)
    std::prev(by_padding.upper_bound(one.width))->second.push_back(one.frame);

  std::vector<Sequence> sequences;
  for (auto& [padding, frames] : by_padding) {
    std::sort(frames.begin(), frames.end(), [](Frame a, Frame b) { return a.number < b.number; });
    sequences.push_back({{std::string(prefix), std::string(suffix), padding}, std::move(frames)});
  }
  return sequences;
}

// Where in a name its frame number may be: from `begin` up to `end`.
struct Place {
  size_t begin = 0;
  size_t end = 0;
};

// "a.1001.exr", but not "comp_v002.exr".
Place before_extension(std::string_view name) {
  const size_t end = name.rfind('.');
  const size_t begin = name.substr(0, end).find_last_not_of(kDigits) + 1;
  const std::string_view prefix = name.substr(0, begin);
  const bool is_version = prefix.size() >= 2 && std::tolower(static_cast<uint8_t>(prefix.back())) == 'v' &&
                          std::string_view("._- ").find(prefix[begin - 2]) != kNone;
  if (is_version) return {};
  const bool is_signed = prefix.ends_with('-') && may_precede_sign(prefix.substr(0, begin - 1));
  return {is_signed ? begin - 1 : begin, end};
}

// "a.1001.left.exr", "a.1001.bgeo.sc".
Place after_a_dot(std::string_view name) {
  for (size_t dot = name.rfind('.'); dot != kNone; dot = name.substr(0, dot).rfind('.')) {
    const size_t end = name.find_first_not_of(kDigits, dot + 1);
    if (end != kNone && end - dot > 3) return {dot + 1, end};
  }
  return {};
}

// Short numbers are as often bit depths or takes ("chart-08.tif", "chart-16.tif"), so unless a dot sets them
// off they must count up somewhere.
bool is_convincing(const Sequence& sequence) {
  if (sequence.shape.padding >= 3 || sequence.shape.prefix.ends_with('.')) return true;
  return std::adjacent_find(sequence.frames.begin(), sequence.frames.end(), [](Frame a, Frame b) {
           return a.number + 1 == b.number;
         }) != sequence.frames.end();
}

// Moves from `others` into sequences the names that differ only at the place that `find` gives.
void group_at(Place (*find)(std::string_view), std::span<const std::string_view> names, Grouping& grouping) {
  std::map<std::pair<std::string_view, std::string_view>, std::vector<Numbered>> families;
  for (const size_t file : std::exchange(grouping.others, {})) {
    const std::string_view name = names[file];
    const Place place = is_frame_name(name) ? find(name) : Place{};
    if (const auto numbered = read_number(name.substr(place.begin, place.end - place.begin), file)) {
      families[{name.substr(0, place.begin), name.substr(place.end)}].push_back(*numbered);
    } else {
      grouping.others.push_back(file);
    }
  }
  for (const auto& [ends, family] : families) {
    for (Sequence& sequence : split_by_padding(ends.first, ends.second, family)) {
      if (family.size() > 1 && is_convincing(sequence)) {
        grouping.sequences.push_back(std::move(sequence));
      } else {
        for (const Frame frame : sequence.frames) grouping.others.push_back(frame.file);
      }
    }
  }
}

}  // namespace

std::string Shape::pattern() const {
  return padding > 1 ? fmt::format("{}%0{}d{}", prefix, padding, suffix) : prefix + "%d" + suffix;
}

std::string Shape::name(int64_t frame) const {
  return fmt::format("{}{:0{}}{}", prefix, frame, padding, suffix);
}

std::optional<int64_t> Shape::frame_of(std::string_view name) const {
  const auto numbered = number_between(prefix, suffix, name, 0);
  if (!numbered || numbered->width < padding || (numbered->padded && numbered->width > padding)) {
    return std::nullopt;
  }
  return numbered->frame.number;
}

std::vector<int64_t> Sequence::numbers() const {
  std::vector<int64_t> all;
  all.reserve(frames.size());
  for (const Frame frame : frames) all.push_back(frame.number);
  return all;
}

std::string extension_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  std::string extension(dot == kNone ? "" : name.substr(dot + 1));
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return extension;
}

bool is_frame_name(std::string_view name) {
  static constexpr auto kExtensions = std::to_array<std::string_view>(
      {"dpx", "exr", "cin", "tif", "tiff", "sxr", "mxr",  "ari", "arx", "dng",  "j2c", "j2k",
       "jp2", "jph", "jxl", "jpg", "jpeg", "png", "tga",  "sgi", "rgb", "rgba", "rla", "iff",
       "pic", "hdr", "bmp", "ppm", "pgm",  "psd", "webp", "vdb", "ass", "bgeo", "sc"});
  // A name that starts with a dot is a resource fork or somebody's unfinished copy.
  return !name.starts_with('.') &&
         std::find(kExtensions.begin(), kExtensions.end(), extension_of(name)) != kExtensions.end();
}

Grouping group_names(std::span<const std::string_view> names) {
  Grouping grouping;
  for (size_t file = 0; file < names.size(); ++file) grouping.others.push_back(file);
  group_at(before_extension, names, grouping);
  group_at(after_a_dot, names, grouping);
  std::sort(grouping.others.begin(), grouping.others.end(),
            [&](size_t a, size_t b) { return names[a] < names[b]; });
  std::sort(grouping.sequences.begin(), grouping.sequences.end(), [](const Sequence& a, const Sequence& b) {
    return std::tie(a.shape.prefix, a.shape.suffix, a.shape.padding) <
           std::tie(b.shape.prefix, b.shape.suffix, b.shape.padding);
  });
  return grouping;
}

std::vector<Sequence> sequences_between(std::string_view prefix, std::string_view suffix,
                                        std::span<const std::string_view> names) {
  std::vector<Numbered> family;
  for (size_t file = 0; file < names.size(); ++file) {
    const auto numbered = number_between(prefix, suffix, names[file], file);
    if (numbered && (numbered->frame.number >= 0 || may_precede_sign(prefix))) family.push_back(*numbered);
  }
  return split_by_padding(prefix, suffix, family);
}

}  // namespace fw::media
