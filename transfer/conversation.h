// The command channel, typed.
#pragma once

#include "transfer/messages.pb.h"
#include "transport/channel.h"

namespace fw {

struct VersionRange {
  uint32_t oldest;
  uint32_t newest;
};
inline constexpr VersionRange kProtocolVersions{1, 1};

// The most that the sizes of unsettled files may add up to, since each end holds their digests.
inline constexpr uint64_t kWindowBytes = 2 * kMostFileBytes;

using Verdict = pb::Replies::Reply::Verdict;
using Reply = pb::Replies::Reply;
using Report = pb::Reports::Report;
using OfferedEntry = pb::Offer::Entry;

Error error_from(const pb::Fault& fault);
void describe(const Error& error, pb::Fault& fault);

// Takes 16 bytes of a message as a digest or a token. Throws protocol for any other length.
std::array<uint8_t, 16> sixteen_bytes(std::string_view bytes);

// Counts one settled entry.
void add_to(pb::Tally& tally, Verdict verdict, uint64_t bytes);

// Throws mismatch unless the two ends' counts are the same.
void require_agreement(const pb::Tally& ours, const pb::Tally& theirs);

// Any thread may send and interrupt. One receives.
class Conversation {
 public:
  explicit Conversation(TlsSession session) : channel_(std::move(session)) {}

  const Secret& exported_secret() const { return channel_.exported_secret(); }

  // Exchanges versions. Throws not_admitted if there is none in common.
  void greet(VersionRange ours = kProtocolVersions);

  void send(const pb::Message& message) { channel_.send(message.SerializeAsString()); }
  void warn(Kind kind, const std::string& text);

  // Throws the peer's failure as our own. Warnings go to `on_warning`. At the deadline the message is empty.
  pb::Message receive(Deadline deadline = kNever);
  pb::Message expect(pb::Message::BodyCase body);
  // For an end that is busy or waiting: this is where it learns that the peer has failed or gone.
  void expect_silence(Deadline until = Clock::now());
  [[noreturn]] static void refuse(const pb::Message& message);

  void interrupt(const Error& cause) { channel_.interrupt(cause); }
  void await_hang_up() { channel_.await_hang_up(); }

  // Tells the peer why the job is over, unless it knows. Call it while the lanes are still open.
  void abort(const Error& cause);

  std::function<void(const pb::Fault&)> on_warning;
  std::function<void(const pb::Stalls&)> on_stalls;

 private:
  Channel channel_;
  bool over_ = false;
};

}  // namespace fw
