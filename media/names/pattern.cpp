#include "media/names/pattern.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace fw::media {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kAnyPadding = 0;
constexpr std::string_view kDigits = "0123456789";

// One way to read a pattern. Names hold digits, hyphens and signs of their own, so there may be several, and
// what is on disk decides.
struct Reading {
  Shape shape;
  std::optional<Spans> range;
};

// What stands for the frame number.
struct Token {
  size_t length = 0;
  size_t padding = kAnyPadding;
  std::optional<Spans> range;
};

// "%04d", "$F4", "${F4}": an optional width between two fixed parts.
std::optional<Token> width_token(std::string_view text, std::string_view open, std::string_view close) {
  if (!text.starts_with(open)) return std::nullopt;
  size_t width = 0;
  const size_t end =
      std::from_chars(text.data() + open.size(), text.data() + text.size(), width).ptr - text.data();
  if (!text.substr(end).starts_with(close) || width > kMostFrameDigits + 1) return std::nullopt;
  return Token{end + close.size(), std::max<size_t>(width, 1)};
}

std::optional<Token> token_at(std::string_view text) {
  if (text[0] == '#' || text[0] == '@') {
    const size_t length = std::min(text.find_first_not_of(text[0]), text.size());
    return Token{length, length == 1 && text[0] == '#' ? kAnyPadding : length};
  }
  if (const size_t close = text.find(']'); text[0] == '[' && close != kNone) {
    auto range = parse_range(text.substr(1, close - 1));
    if (!range) return std::nullopt;
    const size_t width = text.find_first_not_of(kDigits, 1) - 1;
    return Token{close + 1, text[1] == '0' && width > 1 ? width : kAnyPadding, std::move(range)};
  }
  if (auto token = width_token(text, "%", "d")) return token;
  if (auto token = width_token(text, "${F", "}")) return token;
  return width_token(text, "$F", "");
}

// "a.%04d.exr [1-3, 6]", "a.####.exr 1-100", "a.####.exr (1-100)".
void add_range_after(const Shape& shape, std::vector<Reading>& readings) {
  const std::string_view suffix = shape.suffix;
  for (size_t space = suffix.find(' '); space != kNone; space = suffix.find(' ', space + 1)) {
    std::string_view rest = suffix.substr(space + 1);
    if ((rest.starts_with('[') && rest.ends_with(']')) || (rest.starts_with('(') && rest.ends_with(')'))) {
      rest = rest.substr(1, rest.size() - 2);
    }
    if (auto range = parse_range(rest)) {
      readings.push_back({{shape.prefix, shape.suffix.substr(0, space), shape.padding}, std::move(range)});
      return;
    }
  }
}

// "a.1001-1100#.exr". The name before the range may itself end as a range does: "434-1-5#.exr".
void add_ranges_before(const Shape& shape, std::vector<Reading>& readings) {
  constexpr int kMostTries = 4;
  const std::string_view prefix = shape.prefix;
  int tries = 0;
  for (size_t start = prefix.find_last_not_of("0123456789,-x") + 1;
       start < prefix.size() && tries < kMostTries; ++start) {
    if (prefix[start] == 'x' || (start > 0 && kDigits.find(prefix[start - 1]) != kNone)) continue;
    ++tries;
    if (auto range = parse_range(prefix.substr(start))) {
      readings.push_back({{shape.prefix.substr(0, start), shape.suffix, shape.padding}, std::move(range)});
    }
  }
}

// The likeliest first: the last token before earlier ones, and with a range before without.
std::vector<Reading> readings_of(std::string_view pattern) {
  constexpr size_t kMostReadings = 32;
  std::vector<Reading> readings;
  for (size_t at = 0; at < pattern.size() && readings.size() < kMostReadings; ++at) {
    const std::optional<Token> token = token_at(pattern.substr(at));
    if (!token) continue;
    const Shape shape{std::string(pattern.substr(0, at)), std::string(pattern.substr(at + token->length)),
                      token->padding};
    std::vector<Reading> here;
    if (!token->range) add_range_after(shape, here);
    if (pattern[at] == '#' || pattern[at] == '@') add_ranges_before(shape, here);
    here.push_back({shape, token->range});
    readings.insert(readings.begin(), here.begin(), here.end());
    at += token->length - 1;
  }
  return readings;
}

std::vector<Sequence> sequences_of(const Reading& reading, std::span<const std::string_view> names) {
  const Shape& shape = reading.shape;
  if (shape.padding == kAnyPadding) return sequences_between(shape.prefix, shape.suffix, names);
  Sequence sequence{shape, {}};
  for (size_t file = 0; file < names.size(); ++file) {
    if (const auto number = shape.frame_of(names[file])) sequence.frames.push_back({*number, file});
  }
  if (sequence.frames.empty()) return {};
  std::sort(sequence.frames.begin(), sequence.frames.end(),
            [](Frame a, Frame b) { return a.number < b.number; });
  return {std::move(sequence)};
}

}  // namespace

bool is_pattern(std::string_view name) {
  return !readings_of(name).empty();
}

std::optional<Match> match_pattern(std::string_view pattern, std::span<const std::string_view> names) {
  std::optional<Match> outside_range;
  for (const Reading& reading : readings_of(pattern)) {
    std::vector<Sequence> found = sequences_of(reading, names);
    if (!found.empty() && !outside_range) outside_range = Match{found[0], reading.range};
    std::erase_if(found, [&](const Sequence& sequence) {
      return reading.range && std::none_of(sequence.frames.begin(), sequence.frames.end(), [&](Frame frame) {
               return contains(*reading.range, frame.number);
             });
    });
    if (found.size() > 1) {
      fail(Kind::refused, "{} matches both {} and {}: name the one that you mean", pattern,
           found[0].shape.pattern(), found[1].shape.pattern());
    }
    if (!found.empty()) return Match{std::move(found[0]), reading.range};
  }
  return outside_range;
}

std::vector<std::string> expand_views(const std::string& path) {
  std::vector<std::string> eyes;
  for (const std::string_view eye : {"left", "right"}) {
    std::string named = path;
    for (size_t at = 0; (at = named.find("%V", at)) != kNone;) named.replace(at, 2, eye);
    for (size_t at = 0; (at = named.find("%v", at)) != kNone;) named.replace(at, 2, eye.substr(0, 1));
    if (named == path) return {path};
    eyes.push_back(std::move(named));
  }
  return eyes;
}

}  // namespace fw::media
