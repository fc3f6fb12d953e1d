#include "transfer/conversation.h"

#include <algorithm>

namespace fw {
namespace {

std::string describe(VersionRange range) {
  return range.oldest == range.newest ? fmt::format("version {}", range.oldest)
                                      : fmt::format("versions {} to {}", range.oldest, range.newest);
}

std::string describe(const pb::Tally& tally) {
  return fmt::format("{} landed with {} bytes, {} skipped, {} failed, {} not scanned", tally.landed(),
                     tally.landed_bytes(), tally.skipped(), tally.failed(), tally.scan_errors());
}

}  // namespace

Error error_from(const pb::Fault& fault) {
  return {kind_named(fault.kind()), fault.message()};
}

void describe(const Error& error, pb::Fault& fault) {
  fault.set_kind(std::string(name_of(error.kind())));
  fault.set_message(error.what());
}

std::array<uint8_t, 16> sixteen_bytes(std::string_view bytes) {
  std::array<uint8_t, 16> copy{};
  if (bytes.size() != copy.size())
    fail(Kind::protocol, "the peer sent a digest or ticket of {} bytes", bytes.size());
  std::copy(bytes.begin(), bytes.end(), copy.begin());
  return copy;
}

void add_to(pb::Tally& tally, Verdict verdict, uint64_t bytes) {
  if (verdict == Reply::SKIPPED) tally.set_skipped(tally.skipped() + 1);
  if (verdict == Reply::FAILED) tally.set_failed(tally.failed() + 1);
  if (verdict != Reply::LANDED) return;
  tally.set_landed(tally.landed() + 1);
  tally.set_landed_bytes(tally.landed_bytes() + bytes);
}

void require_agreement(const pb::Tally& ours, const pb::Tally& theirs) {
  if (describe(ours) == describe(theirs)) return;
  fail(Kind::mismatch, "the two ends disagree on what was done ({}, against {}); run the command again",
       describe(ours), describe(theirs));
}

void Conversation::greet(VersionRange ours) {
  pb::Message message;
  message.mutable_hello()->set_oldest_version(ours.oldest);
  message.mutable_hello()->set_newest_version(ours.newest);
  message.mutable_hello()->set_program("Framewire " FRAMEWIRE_VERSION);
  send(message);
  const pb::Hello hello = expect(pb::Message::kHello).hello();
  const VersionRange theirs{hello.oldest_version(), hello.newest_version()};
  if (std::max(ours.oldest, theirs.oldest) <= std::min(ours.newest, theirs.newest)) return;
  fail(Kind::not_admitted,
       "no protocol in common: this end ({}) speaks {} and the other ({}) speaks {}; upgrade the older one",
       message.hello().program(), describe(ours), hello.program(), describe(theirs));
}

void Conversation::warn(Kind kind, const std::string& text) {
  pb::Message message;
  describe(Error(kind, text), *message.mutable_warning());
  // Warnings are for the user, who is at the end that takes them.
  on_warning ? on_warning(message.warning()) : send(message);
}

pb::Message Conversation::receive(Deadline deadline) {
  pb::Message message;
  while (const std::optional<std::string> bytes = channel_.receive(deadline)) {
    if (!message.ParseFromString(*bytes)) fail(Kind::protocol, "the peer sent a message that cannot be read");
    if (message.has_failure()) {
      over_ = true;
      throw error_from(message.failure());
    }
    if (!message.has_warning() && !message.has_stalls()) return message;
    if (message.has_warning() && on_warning) on_warning(message.warning());
    if (message.has_stalls() && on_stalls) on_stalls(message.stalls());
  }
  return {};
}

pb::Message Conversation::expect(pb::Message::BodyCase body) {
  pb::Message message = receive();
  if (message.body_case() != body) refuse(message);
  return message;
}

void Conversation::expect_silence(Deadline until) {
  const pb::Message message = receive(until);
  if (message.body_case() != pb::Message::BODY_NOT_SET) refuse(message);
}

void Conversation::refuse(const pb::Message& message) {
  fail(Kind::protocol, "the peer sent message {} out of turn", static_cast<int>(message.body_case()));
}

void Conversation::abort(const Error& cause) {
  if (std::exchange(over_, true)) return;
  pb::Message message;
  describe(cause, *message.mutable_failure());
  send(message);
  await_hang_up();
}

}  // namespace fw
