// Stands in for ssh and the far framewired of `get HOST:shot`, and tells the lie that its first argument
// names.
#include <unistd.h>

#include <csignal>

#include "transfer/conversation.h"
#include "transfer/handover.h"
#include "transport/socket.h"
#include "transport/tcp/tcp_link.h"

namespace fw {
namespace {

Fd accept_one(const Fd& listener) {
  wait_for(pollfd{listener.get(), POLLIN, 0});
  return Fd(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK));
}

void offer(OfferedEntry& entry, const std::string& lie, const std::string& outside) {
  entry.set_type(lie == "link-out" ? OfferedEntry::LINK : OfferedEntry::FOLDER);
  entry.set_mode(0755);
  entry.set_name(lie == "climbing-name" ? "shot/../../out" : lie == "other-name" ? ".ssh" : "shot");
  entry.set_folder(lie == "climbing-folder" ? "shot/../.." : lie == "absolute-folder" ? outside : "");
  entry.set_link_target("..");
}

void converse(Conversation& conversation, const std::string& lie, const std::string& outside) {
  pb::Message message;
  message.mutable_notes()->mutable_totals()->set_entries(lie == "too-few" ? 2 : 1);
  message.mutable_notes()->set_last(true);
  conversation.send(message);
  conversation.expect(pb::Message::kReady);
  offer(*message.mutable_offer()->add_entries(), lie, outside);
  conversation.send(message);
  conversation.expect(pb::Message::kReplies);
  if (lie == "manifest") {
    message.mutable_seal()->add_roots("shot");
    message.mutable_seal()->set_algorithm("xxh64");
    conversation.send(message);
  }
  message.mutable_tally()->set_landed(lie == "wrong-tally" ? 2 : 1);
  message.mutable_tally()->set_scan_errors(lie == "untold-error" ? 1 : 0);
  conversation.send(message);
  conversation.expect(pb::Message::kTally);
  message.mutable_notes()->set_last(true);
  conversation.send(message);
  conversation.await_hang_up();
}

void serve(const std::string& lie, const std::string& outside) {
  pb::Invitation invitation;
  read_handover(STDIN_FILENO, invitation, kNever, {});
  const Fd listener = listen_tcp(Address::resolve("127.0.0.1", 0).front());
  pb::Welcome welcome;
  welcome.set_port(Address::of_local(listener.get()).port());
  write_handover(STDOUT_FILENO, welcome);
  accept_one(listener);  // The client first knocks, to see that the port is open.

  LaneDesk desk;
  LaneDesk::Booking booking(desk, 1);
  std::unique_ptr<Link> link;
  const auto find_key = [&](std::string_view /*identity*/) { return Key::parse(invitation.key()); };
  Conversation conversation(accept_tls(accept_one(listener), find_key, {}));
  conversation.greet();
  conversation.expect(pb::Message::kRequest);
  pb::Message message;
  const wire::Token ticket = booking.tokens().front();
  message.mutable_grant()->set_lanes(1);
  message.mutable_grant()->set_slots(kFewestSlots);
  message.mutable_grant()->add_tickets(ticket.data(), ticket.size());
  conversation.send(message);
  Fd lane = accept_one(listener);
  accept_if_tcp_link(lane, desk, {});
  conversation.expect(pb::Message::kStart);
  link = booking.collect(ticket);
  converse(conversation, lie, outside);
}

}  // namespace
}  // namespace fw

int main(int count, char** arguments) {
  if (count < 3) return 2;
  std::signal(SIGPIPE, SIG_IGN);
  try {
    fw::serve(arguments[1], arguments[2]);
    return 0;
  } catch (const std::exception&) {
    return 1;
  }
}
