#include <gtest/gtest.h>

#include <atomic>

#include "base/error.h"
#include "base/text.h"
#include "base/work_pool.h"

namespace fw {
namespace {

TEST(Text, StrayBytesAndBackslashesStayDistinct) {
  EXPECT_EQ(lossless_utf8("caf\xc3\xa9\n"), "caf\xc3\xa9\n");
  EXPECT_EQ(lossless_utf8("caf\xe9"), R"(caf\xe9)");
  EXPECT_EQ(lossless_utf8(R"(caf\xe9)"), R"(caf\\xe9)");
  EXPECT_EQ(lossless_utf8("\xed\xa0\x80\xc0\x80\xf4\x90\x80\x80"), R"(\xed\xa0\x80\xc0\x80\xf4\x90\x80\x80)");
}

TEST(Text, PrintableTextCannotDriveATerminal) {
  EXPECT_EQ(printable("a\n\x1b[2J\xc2\x9b"), R"(a\x0a\x1b[2J\xc2\x9b)");
}

TEST(Text, QuantitiesRoundIntoTheNextUnit) {
  EXPECT_EQ(format_bytes(999), "999 B");
  EXPECT_EQ(format_bytes(999'999), "1.00 MB");
  EXPECT_EQ(format_bytes(35'400'000), "35.4 MB");
  EXPECT_EQ(format_duration(59.7), "1 min 00 s");
  EXPECT_EQ(format_duration(7260), "2 h 01 min");
}

TEST(Errors, OnlyAWriteWithoutSpaceIsAFullDisk) {
  EXPECT_EQ(system_error(Kind::write_failed, "write", EDQUOT).kind(), Kind::disk_full);
  EXPECT_EQ(system_error(Kind::write_failed, "write", EIO).kind(), Kind::write_failed);
  EXPECT_EQ(system_error(Kind::unreadable, "read", ENOSPC).kind(), Kind::unreadable);
}

TEST(WorkPool, ForEachVisitsEveryIndexOnceAndRethrows) {
  WorkPool pool(3);
  std::vector<std::atomic<int>> visits(1000);
  pool.for_each(visits.size(), 7, [&](size_t index) { ++visits[index]; });
  for (const auto& count : visits) EXPECT_EQ(count, 1);
  EXPECT_THROW(pool.for_each(100, 1, [](size_t) { fail(Kind::internal, "thrown"); }), Error);
}

}  // namespace
}  // namespace fw
