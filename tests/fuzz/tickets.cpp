// A TCP lane from its first byte: only a booked ticket is admitted, once, and what follows stays in its
// slots.
#include <sys/socket.h>

#include "input.h"
#include "transport/lane.h"
#include "transport/tcp/tcp_link.h"

namespace fw {

void fuzz(Input& input) {
  static const Slots kSlots(4, kSlotBytes);
  LaneDesk desk;
  LaneDesk::Booking booking(desk, 1);
  const wire::Token token = booking.tokens()[0];

  // The token cannot be guessed, so the input gives its difference from the right one.
  auto ticket = input.decode<wire::Ticket>();
  std::ranges::transform(ticket.token, token, ticket.token.begin(), std::bit_xor<uint8_t>());
  const auto greeting = wire::encode(ticket);
  std::vector<uint8_t> stream(greeting.begin(), greeting.end());
  std::ranges::copy(input.take(), std::back_inserter(stream));

  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), Kind::internal, "socketpair");
  const Fd peer(ends[0]);
  Fd socket(ends[1]);
  send(peer.get(), stream.data(), stream.size(), 0);
  shutdown(peer.get(), SHUT_WR);

  if (!accept_if_tcp_link(socket, desk, {})) return;
  insist(greeting == wire::encode(wire::Ticket{.token = token}), "only the booked ticket is admitted");
  insist(!desk.admit(ticket, [] { return nullptr; }), "a ticket is good once");

  const std::unique_ptr<Link> link = booking.collect(token);
  // The link throws at the end of the stream.
  for (LaneIn lane(*link, kSlots);;) {
    for (const LaneIn::Arrival& arrival : lane.progress()) {
      insist(arrival.parcel.size() < stream.size(), "a parcel is made of bytes that arrived");
    }
  }
}

}  // namespace fw
