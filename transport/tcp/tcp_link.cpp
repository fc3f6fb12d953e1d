#include "transport/tcp/tcp_link.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/uio.h>
#include <unistd.h>

#include <deque>
#include <tuple>

#include "base/error.h"

namespace fw {
namespace {

using wire::Notice;

constexpr std::chrono::seconds kGreetingLimit{10};

// Returns 0 where the call would block.
size_t moved(ssize_t result) {
  if (result > 0) return result;
  if (result == 0) fail(Kind::peer_lost, "the peer closed a lane");
  if (errno != EAGAIN && errno != EINTR) throw system_error(Kind::peer_lost, "a lane broke");
  return 0;
}

class TcpLink final : public Link {
 public:
  TcpLink(Fd socket, bool connected_here) : Link(connected_here), socket_(std::move(socket)) {
    set_option(socket_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
    // Credits keep the peer's window open however slow its disk, so only a dead path leaves bytes unanswered.
    set_option(socket_.get(), IPPROTO_TCP, TCP_USER_TIMEOUT,
               std::chrono::milliseconds(kSilenceLimit).count());
    // A lane can be idle for hours while files are compared, and firewalls forget idle connections.
    set_option(socket_.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket_.get(), IPPROTO_TCP, TCP_KEEPIDLE, kSilenceLimit.count() / 2);
    set_option(socket_.get(), IPPROTO_TCP, TCP_KEEPINTVL, 2);
    pace_if_path_is_long(socket_.get());
    std::tie(pipe_out_, pipe_in_) = make_pipe(O_NONBLOCK);
  }

  Transport transport() const override { return Transport::tcp; }
  void send_from(const Slots& buffers) override {
    buffers_ = &buffers;
    fcntl(pipe_in_.get(), F_SETPIPE_SZ, kExtentBytes);  // If refused, a parcel takes more calls.
  }
  uint32_t receive_into(const Slots& /*slots*/) override { return 0; }
  void post(const Notice& notice) override { outgoing_.push_back({wire::encode(notice)}); }

  void write(uint32_t buffer, const Notice& full, const Notice& /*ring*/) override {
    outgoing_.push_back({wire::encode(full), (*buffers_)[buffer].first(full.length)});
    buffer_in_slot_.at(full.slot) = buffer;
  }

  void progress(LinkEvents& events) override {
    transmit();
    receive(events);
  }

  void watch(std::vector<pollfd>& watched) override {
    // Wake once for a parcel, not for each of its segments.
    const size_t wanted = parcel_.empty() ? 1 : parcel_.size();
    if (std::exchange(wake_at_bytes_, wanted) != wanted)
      set_option(socket_.get(), SOL_SOCKET, SO_RCVLOWAT, static_cast<int>(wanted));
    const short events = outgoing_.empty() && piped_ == 0 ? POLLIN : POLLIN | POLLOUT;
    watched.push_back({socket_.get(), events, 0});
  }

 private:
  struct Outgoing {
    wire::Encoded<Notice> notice;
    Bytes parcel;
    bool announced = false;
  };

  // A parcel's pages go through a pipe to the socket by reference, so the kernel copies nothing at this end.
  void transmit() {
    while (true) {
      while (!outgoing_.empty() && fill_pipe(outgoing_.front())) outgoing_.pop_front();
      if (piped_ == 0) return;
      const unsigned flags = SPLICE_F_NONBLOCK | (outgoing_.empty() ? 0 : SPLICE_F_MORE);
      piped_ -= moved(splice(pipe_out_.get(), nullptr, socket_.get(), nullptr, piped_, flags));
      if (piped_ > 0) return;
    }
  }

  // Returns whether all of it went in.
  bool fill_pipe(Outgoing& next) {
    if (!next.announced) {
      // A write this short goes in whole or not at all.
      if (moved(::write(pipe_in_.get(), next.notice.data(), Notice::kBytes)) == 0) return false;
      piped_ += Notice::kBytes;
      next.announced = true;
    }
    if (next.parcel.empty()) return true;
    const iovec pages{next.parcel.data(), next.parcel.size()};
    ssize_t result = vmsplice(pipe_in_.get(), &pages, 1, SPLICE_F_NONBLOCK);
    // Some containers forbid it.
    if (result < 0 && (errno == EPERM || errno == ENOSYS)) result = writev(pipe_in_.get(), &pages, 1);
    const size_t taken = moved(result);
    piped_ += taken;
    next.parcel = next.parcel.subspan(taken);
    return next.parcel.empty();
  }

  // Stops after one parcel, so that it is opened while it is still in the cache.
  void receive(LinkEvents& events) {
    while (parcel_.empty()) {
      const size_t length = moved(recv(socket_.get(), &incoming_.at(heard_), Notice::kBytes - heard_, 0));
      if (length == 0) return;
      if ((heard_ += length) < Notice::kBytes) continue;
      heard_ = 0;
      notice_ = wire::decode<Notice>(incoming_.data());
      if (notice_.type == Notice::full) {
        parcel_ = events.place_for(notice_);
        continue;
      }
      events.on_notice(notice_);
      // The kernel may read a buffer until the peer has had all of it, which only the credit proves.
      if (notice_.type == Notice::credit) events.on_buffer_free(buffer_in_slot_.at(notice_.slot));
    }
    parcel_ = parcel_.subspan(moved(recv(socket_.get(), parcel_.data(), parcel_.size(), 0)));
    if (parcel_.empty()) events.on_notice(notice_);
  }

  Fd socket_;
  Fd pipe_in_;
  Fd pipe_out_;
  size_t piped_ = 0;
  const Slots* buffers_ = nullptr;
  std::array<uint32_t, kMostSlots> buffer_in_slot_{};
  std::deque<Outgoing> outgoing_;
  wire::Encoded<Notice> incoming_{};
  size_t heard_ = 0;
  Notice notice_;
  Bytes parcel_;  // What is still to come of the parcel that notice_ announced.
  size_t wake_at_bytes_ = 1;
};

}  // namespace

std::unique_ptr<Link> connect_tcp_link(const Address& service, const wire::Token& token,
                                       const std::stop_token& stop) {
  Fd socket = connect_tcp({service}, stop);
  const auto ticket = wire::encode(wire::Ticket{.token = token});
  if (moved(send(socket.get(), ticket.data(), ticket.size(), MSG_NOSIGNAL)) != ticket.size()) {
    fail(Kind::peer_lost, "a new lane took no bytes");
  }
  return std::make_unique<TcpLink>(std::move(socket), true);
}

bool accept_if_tcp_link(Fd& socket, LaneDesk& desk, const std::stop_token& stop) {
  // A TLS greeting is longer than a ticket too.
  wire::Encoded<wire::Ticket> first{};
  set_option(socket.get(), SOL_SOCKET, SO_RCVLOWAT, first.size());
  const bool greeted = wait_for({socket.get(), POLLIN, 0}, Clock::now() + kGreetingLimit, stop) &&
                       recv(socket.get(), first.data(), first.size(), MSG_PEEK) == std::ssize(first);
  if (!greeted) fail(Kind::no_connection, "the peer sent no greeting");
  set_option(socket.get(), SOL_SOCKET, SO_RCVLOWAT, 1);
  const auto ticket = wire::decode<wire::Ticket>(first.data());
  if (ticket.magic != wire::Ticket::kMagic) return false;
  moved(recv(socket.get(), first.data(), first.size(), 0));
  if (!desk.admit(ticket, [&] { return std::make_unique<TcpLink>(std::move(socket), false); })) {
    fail(Kind::not_admitted, "a lane came with an unknown or used ticket");
  }
  return true;
}

}  // namespace fw
