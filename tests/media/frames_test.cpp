// Timecode through a sequence, DPX and Cineon packings, renames in a history, and a helper that misbehaves.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include "media/frames/review.h"
#include "media/helper/image_helper.h"
#include "media/mhl/history.h"

namespace fw::media {
namespace {

// "first-last", and then each frame at which the timecode breaks.
std::string reviewed(const std::vector<uint32_t>& timecodes, float rate = 0) {
  Clip clip;
  std::vector<FrameFacts> facts;
  for (const uint32_t bcd : timecodes) {
    clip.sequence.frames.push_back({static_cast<int64_t>(facts.size()), facts.size()});
    facts.push_back({.checked = true, .timecode = Timecode::from_bcd(bcd), .rate = rate});
  }
  const Review result = review(clip, facts);
  std::string text = result.first_timecode + "-" + result.last_timecode;
  for (const Finding& finding : result.findings) text += " " + std::to_string(finding.frame);
  return text;
}

TEST(Timecode, RunsOnAtEveryUsualRate) {
  EXPECT_EQ(reviewed({0x01000023, 0x01000100}), "01:00:00:23-01:00:01:00");
  EXPECT_EQ(reviewed({0x01000023, 0x01000024, 0x01000100}, 24), "01:00:00:23-01:00:01:00");
  EXPECT_EQ(reviewed({0x23595929, 0x00000000, 0x00000001}), "23:59:59:29-00:00:00:01");
  EXPECT_EQ(reviewed({0x01005969, 0x01010042}, 29.97F), "01:00:59;29-01:01:00;02");
  EXPECT_EQ(reviewed({0x01095969, 0x01100040}, 29.97F), "01:09:59;29-01:10:00;00");
  EXPECT_EQ(reviewed({0x01000058, 0x01000059, 0x01000100}, 60), "01:00:00:58-01:00:01:00");
  EXPECT_EQ(reviewed({0x01000024, 0x01000024, 0x01000100, 0x01000100}, 50), "01:00:00:24-01:00:01:00");
}

TEST(Timecode, BreaksAreNamedOnceAndNothingIsInvented) {
  EXPECT_EQ(reviewed({0x01, 0x02, 0x0510, 0x0511}), "00:00:00:01-00:00:05:11 2");
  EXPECT_EQ(reviewed({0x01, 0x02, 0x0510, 0x04, 0x05}), "00:00:00:01-00:00:00:05 2");
  EXPECT_EQ(reviewed({0x01, 0x02, 0x02, 0x03}), "00:00:00:01-00:00:00:03 2");
  EXPECT_EQ(reviewed({0x01, 0xffffffff, 0x03}), "00:00:00:01-00:00:00:03 1");
  EXPECT_EQ(reviewed({0x01000000, 0x01000000}), "01:00:00:00-01:00:00:00");
  EXPECT_EQ(reviewed({0, 0, 0}), "-");
  EXPECT_EQ(reviewed({0xffffffff, 0xffffffff}), "-");
}

struct Field {
  size_t offset;
  size_t length;
  uint32_t value;
};

Fault fault_of(const std::vector<Field>& fields, uint64_t picture_bytes) {
  std::vector<uint8_t> header(2048);
  for (const auto& [offset, length, value] : fields) {
    for (size_t index = 0; index < length; ++index)
      header[offset + index] = value >> (8 * (length - 1 - index));
  }
  return check_frame("a.dpx", header, header.size() + picture_bytes, -1).fault;
}

TEST(Dpx, LengthFollowsFromGeometryAndPacking) {
  struct Row {
    uint32_t descriptor, bits, packing, bytes;
  };
  // 31x25. Where there are two lengths, the second is of a writer that runs its rows together.
  for (const Row row : {Row{50, 10, 1, 3100},
                        {50, 10, 0, 3000},
                        {51, 10, 1, 4200},
                        {50, 12, 1, 4700},
                        {50, 12, 0, 3500},
                        {50, 8, 0, 2400},
                        {50, 8, 0, 2325},
                        {6, 10, 1, 1100},
                        {6, 10, 1, 1036},
                        {100, 16, 0, 3100}}) {
    const std::vector<Field> fields{{0, 4, 0x53445058}, {4, 4, 2048},         {770, 2, 1},
                                    {772, 4, 31},       {776, 4, 25},         {800, 1, row.descriptor},
                                    {803, 1, row.bits}, {804, 2, row.packing}};
    EXPECT_EQ(fault_of(fields, row.bytes), Fault::none) << row.bytes;
    EXPECT_EQ(fault_of(fields, row.bytes - 1), Fault::truncated) << row.bytes;
  }
}

TEST(Cineon, LengthFollowsFromGeometryAndPacking) {
  const std::vector<Field> fields{{0, 4, 0x802a5fd7}, {4, 4, 2048}, {193, 1, 3}, {198, 1, 10},
                                  {200, 4, 31},       {204, 4, 25}, {681, 1, 5}};
  EXPECT_EQ(fault_of(fields, 3100), Fault::none);
  EXPECT_EQ(fault_of(fields, 3099), Fault::truncated);
}

// A file that lasts as long as the object.
struct TemporaryFile {
  explicit TemporaryFile(const std::string& text) {
    const Fd file(mkostemp(path.data(), O_CLOEXEC));
    EXPECT_EQ(write(file.get(), text.data(), text.size()), text.size());
    fchmod(file.get(), S_IRWXU);
  }
  ~TemporaryFile() { unlink(path.c_str()); }

  std::string path = testing::TempDir() + "framewire-XXXXXX";
};

TEST(History, FollowsRenamesAndNeverTrustsAFailedHash) {
  const TemporaryFile manifest(R"(<hashlist version="2.0" xmlns="urn:ASC:MHL:v2.0"><hashes>
      <hash><path>old</path><xxh64 action="original">01</xxh64></hash>
      <hash><path>old</path><xxh64 action="failed">02</xxh64></hash>
      <hash><path>new</path><xxh64 action="original">01</xxh64><previousPath>old</previousPath></hash>
      <hash><path>bad</path><xxh64 action="failed">04</xxh64></hash></hashes></hashlist>)");
  mhl::History history;
  history.add_lone_manifest(AT_FDCWD, manifest.path);
  EXPECT_TRUE(history.find("old").empty());
  EXPECT_FALSE(difference(history.find("new"), 0, {{mhl::Algorithm::xxh64, "0000000000000001"}}));
  EXPECT_TRUE(difference(history.find("new"), 0, {{mhl::Algorithm::xxh64, "0000000000000002"}}));
  EXPECT_TRUE(difference(history.find("bad"), 0, {{mhl::Algorithm::xxh64, "0000000000000004"}}));
}

TEST(ImageHelper, OneThatCrashesOrHangsIsOnlyLost) {
  const TemporaryFile crashing("#!/bin/sh\nkill -KILL $$\n");
  EXPECT_EQ(ImageHelpers({}, crashing.path).ask(Task::decode, "a.exr").message, "the image helper crashed");

  const TemporaryFile hanging("#!/bin/sh\nexec sleep 600\n");
  const Picture picture =
      ImageHelpers({}, hanging.path, std::chrono::milliseconds(20)).ask(Task::decode, "a.exr");
  EXPECT_EQ(picture.outcome, Outcome::lost);
  EXPECT_EQ(picture.message, "the image helper took more than 0.02 s");
}

}  // namespace
}  // namespace fw::media
