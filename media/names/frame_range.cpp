#include "media/names/frame_range.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace fw::media {
namespace {

// Takes `token` and the spaces around it from the front of `text`.
bool take(std::string_view& text, std::string_view token) {
  const auto skip_spaces = [&] { text.remove_prefix(std::min(text.find_first_not_of(' '), text.size())); };
  skip_spaces();
  if (!text.starts_with(token)) return false;
  text.remove_prefix(token.size());
  skip_spaces();
  return true;
}

bool take_number(std::string_view& text, int64_t& number) {
  constexpr int64_t kLargest = 9'999'999'999;
  take(text, "");
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc() && number >= -kLargest && number <= kLargest;
}

// Sorts, and joins the unstepped spans that touch.
Spans tidy(Spans spans) {
  std::sort(spans.begin(), spans.end(), [](const Span& a, const Span& b) { return a.first < b.first; });
  Spans joined;
  for (Span span : spans) {
    if (span.first == span.last) span.step = 1;
    if (!joined.empty() && joined.back().step == 1 && span.step == 1 &&
        span.first <= joined.back().last + 1) {
      joined.back().last = std::max(joined.back().last, span.last);
    } else if (joined.empty() || joined.back() != span) {
      joined.push_back(span);
    }
  }
  return joined;
}

}  // namespace

std::optional<Spans> parse_range(std::string_view text) {
  Spans spans;
  do {
    Span span;
    if (spans.size() == kMostSpans || !take_number(text, span.first)) return std::nullopt;
    span.last = span.first;
    // Mail and word processors turn the hyphen into an en dash.
    if (take(text, "-") || take(text, "\u2013")) {
      if (!take_number(text, span.last)) return std::nullopt;
      if (take(text, "x") && (!take_number(text, span.step) || span.step < 1)) return std::nullopt;
    }
    span.last -= (span.last - span.first) % span.step;
    if (span.last < span.first) std::swap(span.first, span.last);
    spans.push_back(span);
  } while (take(text, ","));
  if (!text.empty()) return std::nullopt;
  return tidy(std::move(spans));
}

bool contains(const Spans& range, int64_t frame) {
  return std::any_of(range.begin(), range.end(), [&](const Span& span) {
    return frame >= span.first && frame <= span.last && (frame - span.first) % span.step == 0;
  });
}

Spans handles_of(const Spans& range, int64_t count) {
  Spans handles;
  if (count == 0) return handles;
  for (const Span& span : range) {
    handles.push_back({span.first - count, span.first - 1});
    handles.push_back({span.last + 1, span.last + count});
  }
  return tidy(std::move(handles));
}

Spans missing_from(const Spans& range, std::span<const int64_t> present) {
  Spans missing;
  for (const Span& span : range) {
    int64_t next = span.first;
    for (auto frame = std::lower_bound(present.begin(), present.end(), span.first);
         frame != present.end() && *frame <= span.last; ++frame) {
      if ((*frame - span.first) % span.step != 0) continue;
      if (*frame > next) missing.push_back({next, *frame - span.step, span.step});
      next = *frame + span.step;
    }
    if (next <= span.last) missing.push_back({next, span.last, span.step});
  }
  return tidy(std::move(missing));
}

Spans runs_of(std::span<const int64_t> frames) {
  Spans spans;
  for (const int64_t frame : frames) spans.push_back({frame, frame});
  return tidy(std::move(spans));
}

int64_t count_frames(const Spans& range) {
  int64_t count = 0;
  for (const Span& span : range) count += span.count();
  return count;
}

std::string format_range(const Spans& range) {
  constexpr size_t kMostShown = 12;
  std::string text;
  for (size_t index = 0; index < range.size(); ++index) {
    if (index == kMostShown) return fmt::format("{} and {} more runs", text, range.size() - index);
    const Span& span = range[index];
    text += fmt::format("{}{}", index == 0 ? "" : ", ", span.first);
    if (span.last != span.first) text += fmt::format("-{}", span.last);
    if (span.step != 1) text += fmt::format("x{}", span.step);
  }
  return text;
}

}  // namespace fw::media
