// Ranges, patterns, grouping and excludes.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "media/names/pattern.h"
#include "media/names/selection.h"

namespace fw::media {
namespace {

// A seeded run of the property tests takes a fraction of a second.
constexpr int kTrials = 2000;

// The names that a pattern selects from those in `listing`, or why it selects none.
std::string selected(const std::string& pattern, std::string_view listing) {
  const std::vector<std::string> names = split(listing, " ");
  try {
    std::vector<std::string> chosen;
    for (const std::string& view : expand_views(pattern)) {
      const Clip clip = select_pattern("", view, {names.begin(), names.end()}, {});
      require_whole_ranges({clip});
      for (const Frame frame : clip.sequence.frames) chosen.push_back(names[frame.file]);
    }
    return fmt::format("{}", fmt::join(chosen, " "));
  } catch (const Error& error) {
    return error.what();
  }
}

// "pattern range" for each sequence, then the other names.
std::string grouped(std::string_view listing) {
  const std::vector<std::string> names = split(listing, " ");
  const Grouping grouping = group_names(std::vector<std::string_view>(names.begin(), names.end()));
  std::vector<std::string> parts;
  for (const Sequence& one : grouping.sequences)
    parts.push_back(one.shape.pattern() + " " + format_range(runs_of(one.numbers())));
  for (const size_t other : grouping.others) parts.push_back(names[other]);
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string listing(const Shape& shape, int first, int last) {
  std::string names;
  for (int frame = first; frame <= last; ++frame) names += shape.name(frame) + " ";
  return names;
}

struct PatternRow {
  const char* pattern;
  const char* on_disk;
  const char* answer;
};

TEST(Pattern, EveryNotation) {
  const char* const padded = "a.10000.exr a.9999.exr a.0001.exr a.1.exr a.00002.exr";
  const char* const plate = "a.1000.exr a.1001.exr a.1002.exr a.1003.exr a.1004.exr a.1005.exr";
  const std::vector<PatternRow> rows{
      {"a.%04d.exr", padded, "a.0001.exr a.9999.exr a.10000.exr"},
      {"a.$F4.exr", padded, "a.0001.exr a.9999.exr a.10000.exr"},
      {"a.${F4}.exr", padded, "a.0001.exr a.9999.exr a.10000.exr"},
      {"a.%d.exr", padded, "a.1.exr a.9999.exr a.10000.exr"},
      {"a.$F.exr", padded, "a.1.exr a.9999.exr a.10000.exr"},
      {"a.####.exr", padded, "a.0001.exr a.9999.exr a.10000.exr"},
      {"a.@@@@.exr", padded, "a.0001.exr a.9999.exr a.10000.exr"},
      {"a.#.exr", "a.0000007.exr a.0000008.exr", "a.0000007.exr a.0000008.exr"},
      {"a.#.exr", "a.9.exr a.10.exr", "a.9.exr a.10.exr"},
      {"a.#.exr", "a.001.exr a.0001.exr",
       "a.#.exr matches both a.%03d.exr and a.%04d.exr: name the one that you mean"},
      {"a.1001-1002#.exr", plate, "a.1001.exr a.1002.exr"},
      {"a.%04d.exr [1001-1002, 1005]", plate, "a.1001.exr a.1002.exr a.1005.exr"},
      {"a.####.exr 1001-1002", plate, "a.1001.exr a.1002.exr"},
      {"a.[1001-1002].exr", plate, "a.1001.exr a.1002.exr"},
      {"a.1001-1005x2#.exr", plate, "a.1001.exr a.1003.exr a.1005.exr"},
      {"a.1000-1001,1004#.exr", plate, "a.1000.exr a.1001.exr a.1004.exr"},
      {"a.-2--1#.exr", "a.-003.exr a.-002.exr a.-001.exr a.0000.exr", "a.-002.exr a.-001.exr"},
      {"a.%04d.exr", "a.0000.exr a.-001.exr a.-0002.exr", "a.-001.exr a.0000.exr"},
      {"a.%V.#.exr", "a.left.1.exr a.right.1.exr a.l.1.exr", "a.left.1.exr a.right.1.exr"},
      {"a.%v.#.exr", "a.left.1.exr a.r.1.exr a.l.1.exr", "a.l.1.exr a.r.1.exr"},
      {"s.#.exr", "s.1001_1.exr s.1001.exr", "s.1001.exr"},
      {"434-####.exr", "434-0000.exr 434-0001.exr", "434-0000.exr 434-0001.exr"},
      {"434-1-1#.exr", "434-0000.exr 434-0001.exr", "434-0001.exr"},
      {"shot110####.exr", "shot1100001.exr shot1200001.exr", "shot1100001.exr"},
      {"take#2.%03d.dat", "take#2.001.dat", "take#2.001.dat"},
  };
  for (const PatternRow& row : rows) EXPECT_EQ(selected(row.pattern, row.on_disk), row.answer) << row.pattern;
}

TEST(Grouping, WhatOtherToolsGetWrong) {
  const std::vector<std::pair<std::string, std::string>> rows{
      {"s.004.dpx s.08.dpx s.009.dpx", "s.%02d.dpx 8; s.%03d.dpx 4, 9"},
      {listing({"s.", ".dpx", 4}, 1, 7000), "s.%04d.dpx 1-7000"},
      {listing({"s.", ".dpx", 4}, 1001, 1722), "s.%04d.dpx 1001-1722"},
      {"s.001.dpx s.100.dpx s.101.dpx", "s.%03d.dpx 1, 100-101"},
      {"434-0000.exr 434-0001.exr", "434-%04d.exr 0-1"},
      {"comp_v2.exr", "comp_v2.exr"},
      {"s.1001_1.exr s.1001.exr s.1002.exr", "s.%04d.exr 1001-1002; s.1001_1.exr"},
      {"._s.1001.dpx ._s.1002.dpx .DS_Store s.1001.dpx s.1002.dpx",
       "s.%04d.dpx 1001-1002; .DS_Store; ._s.1001.dpx; ._s.1002.dpx"},
      {"comp_v001.exr comp_v003.exr", "comp_v001.exr; comp_v003.exr"},
      {"chart-08.tif chart-16.tif", "chart-08.tif; chart-16.tif"},
      {"t_0001.wav t_0012.wav", "t_0001.wav; t_0012.wav"},
      {"s.-001.exr s.0000.exr s.9999.exr s.10000.exr", "s.%04d.exr -1-0, 9999-10000"},
      {"s.1001.left.exr s.1002.left.exr 0001.DPX 0002.DPX", "%04d.DPX 1-2; s.%04d.left.exr 1001-1002"},
  };
  for (const auto& [names, answer] : rows) EXPECT_EQ(grouped(names), answer);
}

TEST(Grouping, LosesAndInventsNoName) {
  const std::vector<std::string> stems{"", "a", "a.", "a_", "a-", "a.-", "_v", ".", "7.", "\xff", "a.001."};
  const std::vector<std::string> ends{".exr", ".exr", ".DPX", ".l.exr", "_1.exr", ".wav", "", "."};
  std::mt19937 random(1);
  size_t frames_seen = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::set<std::string> distinct;
    const size_t variety = 1 + random() % stems.size();
    for (size_t count = random() % 40; count > 0; --count) {
      const uint64_t number = random() % 8 == 0 ? uint64_t{random()} * random() : random() % 120;
      distinct.insert(fmt::format("{}{:0{}}{}", stems[random() % variety], number, 1 + random() % 4,
                                  ends[random() % ends.size()]));
    }
    std::vector<std::string_view> names(distinct.begin(), distinct.end());
    std::shuffle(names.begin(), names.end(), random);

    const Grouping grouping = group_names(names);
    std::multiset<std::string> rebuilt;
    for (const size_t other : grouping.others) rebuilt.emplace(names[other]);
    for (const Sequence& sequence : grouping.sequences) {
      const std::vector<int64_t> numbers = sequence.numbers();
      ASSERT_EQ(std::adjacent_find(numbers.begin(), numbers.end(), std::greater_equal()), numbers.end());
      for (const Frame frame : sequence.frames) {
        ASSERT_EQ(sequence.shape.name(frame.number), names[frame.file]);
        rebuilt.insert(sequence.shape.name(frame.number));
        ++frames_seen;
      }
    }
    ASSERT_EQ(rebuilt, std::multiset<std::string>(distinct.begin(), distinct.end()));
  }
  EXPECT_GT(frames_seen, kTrials);
}

TEST(Range, ReadsWhatPeopleType) {
  const std::vector<std::pair<std::string, std::string>> rows{{"1-100x2", "1-99x2"},
                                                              {"9, 1-5", "1-5, 9"},
                                                              {"-3--1", "-3--1"},
                                                              {"1 - 5,6", "1-6"},
                                                              {"10-1x4", "2-10x4"},
                                                              {"1\u20135", "1-5"},
                                                              {"", ""},
                                                              {"1-", ""},
                                                              {"1-5x0", ""},
                                                              {"1,,2", ""},
                                                              {"1-99999999999", ""}};
  for (const auto& [typed, read] : rows)
    EXPECT_EQ(format_range(parse_range(typed).value_or(Spans())), read) << typed;
}

TEST(Range, MissingFramesAreThoseWantedAndAbsent) {
  std::mt19937 random(2);
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::string text =
        fmt::format("{}-{}x{},{}-{}", below(40) - 20, below(40) - 20, 1 + below(4), below(20), below(20));
    const Spans range = parse_range(text).value_or(Spans());
    ASSERT_FALSE(range.empty()) << text;
    std::vector<int64_t> present;
    for (int frame = -25; frame < 25; ++frame) {
      if (below(3) != 0) present.push_back(frame);
    }
    const Spans missing = missing_from(range, present);
    for (int frame = -25; frame < 25; ++frame) {
      const bool absent = !std::binary_search(present.begin(), present.end(), frame);
      ASSERT_EQ(contains(missing, frame), contains(range, frame) && absent) << text << " at " << frame;
    }
  }
}

TEST(Ignore, FollowsGitignore) {
  IgnoreList list;
  for (const char* pattern : {"*.tmp", "!keep.tmp", "/top", "cache/", "a/**/z", "old/**"}) list.add(pattern);
  for (const char* path : {"x.tmp", "d/x.tmp", "top", "top/x", "d/cache/x", "a/z", "a/b/c/z", "old/x"}) {
    EXPECT_TRUE(list.covers(path, false)) << path;
  }
  for (const char* path : {"d/keep.tmp", "x.tmp2", "d/top", "cache", "b/a/z", "old"}) {
    EXPECT_FALSE(list.covers(path, false)) << path;
  }
}

}  // namespace
}  // namespace fw::media
