// The file is rewritten behind an unchanged state, so that what a read returns shows where it came from.
#include "storage/shared_reads.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

namespace fw {
namespace {

class SharedFile : public testing::Test {
 protected:
  SharedFile() { fill('a'); }

  void fill(char letter) const {
    const std::string text(4 * kBlockBytes, letter);
    ASSERT_EQ(pwrite(file_.get(), text.data(), text.size(), 0), std::ssize(text));
  }

  char read(SharedReads& reads, uint64_t block, const FileState& state = {}) const {
    std::vector<uint8_t> bytes(kBlockBytes);
    EXPECT_EQ(reads.read(state, DiskRequest::read(file_.get(), bytes, bytes.size(), block * kBlockBytes)), 0);
    return static_cast<char>(bytes.back());
  }

 private:
  const Fd file_{memfd_create("source", MFD_CLOEXEC)};
};

TEST_F(SharedFile, ACopyLastsUntilEveryJobHasHadIt) {
  SharedReads reads(3);
  read(reads, 0);
  fill('b');
  EXPECT_EQ(read(reads, 0, {.ctime = {1}}), 'b');
  EXPECT_EQ(read(reads, 0), 'a');
  EXPECT_EQ(read(reads, 0), 'a');
  EXPECT_EQ(read(reads, 0), 'b');
}

TEST_F(SharedFile, TheOldestCopiesGoWhenAJobFallsBehind) {
  SharedReads reads(2, 2 * kBlockBytes);
  for (uint64_t block = 0; block < 4; ++block) read(reads, block);
  fill('b');
  EXPECT_EQ(read(reads, 3), 'a');
  EXPECT_EQ(read(reads, 2), 'a');
  EXPECT_EQ(read(reads, 1), 'b');
}

TEST_F(SharedFile, TheLastJobKeepsNoCopies) {
  SharedReads reads(2);
  reads.leave();
  read(reads, 0);
  fill('b');
  EXPECT_EQ(read(reads, 0), 'b');
}

}  // namespace
}  // namespace fw
