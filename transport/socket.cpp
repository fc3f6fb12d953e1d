#include "transport/socket.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/signals.h"

namespace fw {
namespace {

constexpr std::chrono::seconds kConnectLimit{10};

constexpr uint32_t kLongRoundTripMicroseconds = 2000;

const std::string& default_congestion_control() {
  static const std::string name = [] {
    std::string read;
    std::ifstream("/proc/sys/net/ipv4/tcp_congestion_control") >> read;
    return read;
  }();
  return name;
}

bool set_congestion_control(int socket, std::string_view name) {
  return setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), name.size()) == 0;
}

// BBR arms a timer for every few segments, which inside a facility costs a quarter of the CPU and gains
// nothing. Once on, its pacing cannot be turned off, so sockets start without it. Reno needs no privilege.
Fd make_socket(const Address& address) {
  Fd made(socket(address.get()->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (made && default_congestion_control().starts_with("bbr") &&
      !set_congestion_control(made.get(), "cubic")) {
    set_congestion_control(made.get(), "reno");
  }
  return made;
}

Address ask(int socket, int (*question)(int, sockaddr*, socklen_t*)) {
  const Address answer;
  socklen_t length = sizeof(sockaddr_storage);
  check(question(socket, answer.get(), &length), Kind::peer_lost, "the connection ended");
  return Address(answer.get());
}

// Returns an errno, or 0.
int try_connect(int socket, const Address& address, const std::stop_token& stop) {
  if (connect(socket, address.get(), address.length()) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  if (!wait_for({socket, POLLOUT, 0}, Clock::now() + kConnectLimit, stop)) return ETIMEDOUT;
  int error = 0;
  socklen_t length = sizeof error;
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &length);
  return error;
}

}  // namespace

Address::Address(const sockaddr* address) {
  storage_.ss_family = address->sa_family;
  std::memcpy(&storage_, address, length());
  // A socket that takes both families shows an IPv4 peer inside an IPv6 address.
  const auto* six = reinterpret_cast<const sockaddr_in6*>(address);
  if (address->sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&six->sin6_addr)) {
    const sockaddr_in four{AF_INET, six->sin6_port, {six->sin6_addr.s6_addr32[3]}};
    std::memcpy(&storage_, &four, sizeof four);
  }
}

std::vector<Address> Address::resolve(const std::string& host, uint16_t port, bool numeric) {
  const addrinfo hints{.ai_flags = numeric ? AI_NUMERICHOST : 0, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found)) {
    fail(Kind::no_connection, "cannot find the host '{}': {}", host, gai_strerror(error));
  }
  const Handle<addrinfo, freeaddrinfo> list(found);
  std::vector<Address> addresses;
  for (; found != nullptr; found = found->ai_next)
    addresses.push_back(Address(found->ai_addr).with_port(port));
  return addresses;
}

Address Address::of_peer(int socket) {
  return ask(socket, getpeername);
}

Address Address::of_local(int socket) {
  return ask(socket, getsockname);
}

socklen_t Address::length() const {
  return storage_.ss_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
}

std::string Address::host() const {
  std::array<char, NI_MAXHOST> name{};
  getnameinfo(get(), length(), name.data(), name.size(), nullptr, 0, NI_NUMERICHOST);
  return name.data();
}

static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));

uint16_t Address::port() const {
  uint16_t port = 0;
  std::memcpy(&port, reinterpret_cast<char*>(get()) + offsetof(sockaddr_in, sin_port), sizeof port);
  return ntohs(port);
}

Address Address::with_port(uint16_t port) const {
  Address changed = *this;
  port = htons(port);
  std::memcpy(reinterpret_cast<char*>(changed.get()) + offsetof(sockaddr_in, sin_port), &port, sizeof port);
  return changed;
}

std::string Address::text() const {
  return storage_.ss_family == AF_INET6 ? fmt::format("[{}]:{}", host(), port())
                                        : fmt::format("{}:{}", host(), port());
}

std::vector<Address> local_addresses() {
  ifaddrs* found = nullptr;
  check(getifaddrs(&found), Kind::internal, "cannot list the network interfaces");
  const Handle<ifaddrs, freeifaddrs> list(found);
  std::vector<Address> addresses;
  for (; found != nullptr; found = found->ifa_next) {
    const sockaddr* address = found->ifa_addr;
    if (address == nullptr || (found->ifa_flags & IFF_UP) == 0) continue;
    const auto* six = reinterpret_cast<const sockaddr_in6*>(address);
    if (address->sa_family == AF_INET ||
        (address->sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&six->sin6_addr))) {
      addresses.emplace_back(address);
    }
  }
  return addresses;
}

Fd connect_tcp(const std::vector<Address>& addresses, const std::stop_token& stop) {
  int error = 0;
  for (const Address& address : addresses) {
    Fd socket = make_socket(address);
    error = socket ? try_connect(socket.get(), address, stop) : errno;
    if (error == 0) return socket;
  }
  const Error cause =
      system_error(Kind::no_connection, "cannot connect to " + addresses.back().text(), error);
  fail(cause.kind(), "{}; check that framewired runs there and that no firewall blocks the port",
       cause.what());
}

Fd listen_tcp(const Address& address) {
  Fd socket = make_socket(address);
  if (!socket && address.host() == "::")
    return listen_tcp(Address::resolve("0.0.0.0", address.port(), true).front());
  const std::string what = "cannot listen on " + address.text();
  check(socket.get(), Kind::no_connection, what);
  set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  check(bind(socket.get(), address.get(), address.length()), Kind::no_connection, what);
  check(listen(socket.get(), SOMAXCONN), Kind::no_connection, what);
  return socket;
}

bool wait_for(pollfd watched, Deadline deadline, const std::stop_token& stop) {
  const Wakeup stopped;
  const std::stop_callback wake(stop, [&] { stopped.raise(); });
  std::array both{watched, stopped.watch()};
  while (wait_for(both, deadline)) {
    throw_if_interrupted(stop);
    if (both[0].revents != 0) return true;
  }
  return false;
}

void pace_if_path_is_long(int socket) {
  tcp_info path{};
  socklen_t length = sizeof path;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &path, &length);
  if (path.tcpi_rtt >= kLongRoundTripMicroseconds)
    set_congestion_control(socket, default_congestion_control());
}

void set_option(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

}  // namespace fw
