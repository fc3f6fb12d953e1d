// The protocol's pieces, with no disks: ciphers, parcels, ring shapes, offers and the greeting.
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <csignal>
#include <future>
#include <random>

#include "transfer/lanes/parcel.h"
#include "transfer/receive/planner.h"
#include "transport/ring.h"

namespace fw {
namespace {

constexpr Secret kSecret{1, 2, 3};

std::vector<uint8_t> random_bytes(size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<uint8_t> bytes(count);
  for (uint8_t& byte : bytes) byte = random() >> 8;
  return bytes;
}

TEST(Gcm, TheFastestGivesTheSameBytesAsOpenssl) {
  const auto fastest = Gcm::fastest(kSecret);
  const auto openssl = Gcm::openssl(kSecret);
  const std::vector<uint8_t> associated = random_bytes(8, 1);
  for (const uint32_t length : {1U, 15U, 16U, 28U, 255U, 769U, 4124U, 65537U, kSlotBytes}) {
    const wire::Nonce nonce{3, length};
    const std::vector<uint8_t> plain = random_bytes(length, length);
    std::vector<uint8_t> ours = plain;
    std::vector<uint8_t> theirs = plain;
    const wire::Tag tag = fastest->seal(nonce, associated, ours);
    EXPECT_EQ(tag, openssl->seal(nonce, associated, theirs)) << length;
    EXPECT_TRUE(ours == theirs && ours != plain) << length;
    for (Gcm* cipher : {fastest.get(), openssl.get()}) {
      EXPECT_TRUE(cipher->open(nonce, associated, ours, theirs.data(), tag) && theirs == plain) << length;
      EXPECT_FALSE(cipher->open({4, length}, associated, ours, theirs.data(), tag)) << length;
    }
  }
}

TEST(LaneKeys, EachLaneDirectionAndEpochHasItsOwnKey) {
  const auto tag = [](uint32_t lane, bool client_sends, uint64_t sequence) {
    std::array<uint8_t, 1> text{};
    return LaneKeys(kSecret, lane, client_sends).cipher(sequence).seal({}, {}, text);
  };
  EXPECT_EQ(tag(0, true, 0), tag(0, true, 65535));
  EXPECT_EQ(std::set({tag(0, true, 0), tag(1, true, 0), tag(0, false, 0), tag(0, true, 65536)}).size(), 4U);
}

class Parcels : public testing::TestWithParam<bool> {
 protected:
  Parcels() {
    const std::array<wire::Extent, 2> extents{
        {{7, 0, 100, digest_of(ConstBytes(plain).first(100))},
         {8, 2, kBlockBytes, digest_of(ConstBytes(plain).subspan(kBlockBytes, kBlockBytes))}}};
    sealed.resize(seal_parcel(sealed, extents, keys, 5, GetParam()));
  }

  std::vector<OpenedExtent> open(std::vector<uint8_t>& parcel, uint64_t sequence = 5) {
    return open_parcel(parcel, parcel.data(), keys, sequence, GetParam());
  }

  LaneKeys keys{kSecret, 0, true};
  const std::vector<uint8_t> plain = random_bytes(3 * kBlockBytes, 2);
  std::vector<uint8_t> sealed = plain;
};

TEST_P(Parcels, OpenToWhatWasSealedAndLeakNoPadding) {
  EXPECT_EQ(std::equal(plain.begin(), plain.begin() + 100, sealed.begin()), !GetParam());
  const std::vector<OpenedExtent> extents = open(sealed);
  ASSERT_EQ(extents.size(), 2U);
  EXPECT_EQ(extents[1].record.file, 8U);
  EXPECT_EQ(extents[1].record.index, 2U);
  EXPECT_TRUE(std::equal(extents[1].bytes.begin(), extents[1].bytes.end(), plain.begin() + kBlockBytes));
  EXPECT_EQ(std::count(sealed.begin() + 100, sealed.begin() + kBlockBytes, 0), kBlockBytes - 100);
}

TEST_P(Parcels, AnyFlippedBitThatMattersIsRefused) {
  for (size_t at = 0; at < sealed.size(); ++at) {
    if (!GetParam() && at >= 100 && at < kBlockBytes) continue;  // Clear padding is never written.
    std::vector<uint8_t> damaged = sealed;
    damaged[at] ^= 1 << at % 8;
    EXPECT_THROW(open(damaged), Error) << at;
  }
}

TEST_P(Parcels, AReplayIsRefused) {
  EXPECT_THROW(open(sealed, 6), Error);
}

INSTANTIATE_TEST_SUITE_P(EncryptedOrNot, Parcels, testing::Bool());

TEST(RingShape, ShrinksToEveryBudgetThatHoldsTheSmallest) {
  const RingShape wanted{8, 16};
  for (uint64_t budget = 0; budget < wanted.bytes() + kSlotBytes; budget += 300'000) {
    const RingShape fitted = wanted.within(budget).value_or(RingShape{});
    EXPECT_EQ(fitted.lanes > 0, budget >= kSmallestRing.bytes()) << budget;
    EXPECT_LE(fitted.bytes(), budget);
    EXPECT_TRUE(fitted.lanes == 0 || fitted.bytes() > budget / 2) << budget;
  }
}

TEST(Keys, SurviveEditorsAndMail) {
  const std::string text = Key{kSecret}.text();
  for (const std::string& saved :
       {text, "\xef\xbb\xbf" + text + "\r\n", " " + text.substr(0, 40) + "\n" + text.substr(40)}) {
    EXPECT_EQ(Key::parse(saved).value_or(Key{}).secret, kSecret);
  }
  EXPECT_FALSE(Key::parse(text.substr(0, text.size() - 2)));
  EXPECT_FALSE(Key::parse(text + "00"));
}

TEST(Offers, NothingMayLeaveTheDestination) {
  const auto offer = [](const std::string& folder, const std::string& name, const std::string& link) {
    pb::Offer page;
    OfferedEntry& entry = *page.add_entries();
    entry.set_type(OfferedEntry::LINK);
    entry.set_folder(folder);
    entry.set_name(name);
    entry.set_link_target(link);
    return page;
  };
  EXPECT_NO_THROW(validate(offer("a/b", "c", "../../d/./e")));
  for (const char* folder : {"..", "a/../..", "/a", "a//b", "a/"})
    EXPECT_THROW(validate(offer(folder, "c", "d")), Error) << folder;
  for (const std::string& name : {{}, {".."}, {"a/b"}, std::string("a\0b", 3), hidden_name_for("a")}) {
    EXPECT_THROW(validate(offer("a", name, "d")), Error) << name;
  }
  for (const char* link : {"", "/etc", "../../d", "d/../e"})
    EXPECT_THROW(validate(offer("a", "c", link)), Error) << link;
}

TEST(Tally, EndsThatDisagreeDoNotSucceed) {
  pb::Tally ours;
  pb::Tally theirs;
  add_to(ours, Reply::LANDED, 10);
  add_to(theirs, Reply::LANDED, 9);
  EXPECT_NO_THROW(require_agreement(ours, ours));
  EXPECT_THROW(require_agreement(ours, theirs), Error);
}

// What each end of a real TLS session says when the two greet with these versions.
std::pair<std::string, std::string> greet(VersionRange client, VersionRange service) {
  std::signal(SIGPIPE, SIG_IGN);
  std::array<int, 2> sockets{};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets.data());
  const auto outcome = [](TlsSession session, VersionRange versions) -> std::string {
    Conversation conversation(std::move(session));
    std::string said = "agreed";
    try {
      conversation.greet(versions);
    } catch (const Error& error) {
      said = error.what();
    }
    conversation.abort({Kind::interrupted, "done"});
    return said;
  };
  auto served = std::async(std::launch::async, [&] {
    return outcome(accept_tls(Fd(sockets[1]), [](std::string_view) { return Key{kSecret}; }, {}), service);
  });
  const std::string dialled = outcome(connect_tls(Fd(sockets[0]), Key{kSecret}, {}), client);
  return {dialled, served.get()};
}

TEST(Greeting, PeersWithNoVersionInCommonNameBoth) {
  const auto [client, service] = greet({1, 1}, {2, 3});
  for (const std::string& said : {client, service}) {
    EXPECT_NE(said.find("speaks version 1"), std::string::npos) << said;
    EXPECT_NE(said.find("speaks versions 2 to 3"), std::string::npos) << said;
  }
}

TEST(Greeting, OverlappingRangesAgree) {
  EXPECT_EQ(greet({1, 2}, {2, 3}), std::pair(std::string("agreed"), std::string("agreed")));
}

}  // namespace
}  // namespace fw
