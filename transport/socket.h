// Addresses and TCP sockets. Every socket is non-blocking.
#pragma once

#include <sys/socket.h>

#include <stop_token>
#include <string>
#include <vector>

#include "base/fd.h"

namespace fw {

class Address {
 public:
  Address() = default;
  explicit Address(const sockaddr* address);

  // Throws no_connection. With `numeric`, asks no name server.
  static std::vector<Address> resolve(const std::string& host, uint16_t port, bool numeric = false);
  static Address of_peer(int socket);
  static Address of_local(int socket);

  // Not const, since librdmacm's prototypes are not.
  sockaddr* get() const { return reinterpret_cast<sockaddr*>(&storage_); }
  socklen_t length() const;

  std::string host() const;
  uint16_t port() const;
  Address with_port(uint16_t port) const;
  bool is_wildcard() const { return host() == "::" || host() == "0.0.0.0"; }
  bool is_loopback() const { return host() == "::1" || host().starts_with("127."); }

  // "10.0.0.1:7424" or "[::1]:7424".
  std::string text() const;

 private:
  mutable sockaddr_storage storage_{};
};

// The addresses of the interfaces that are up, less the link-local ones of IPv6.
std::vector<Address> local_addresses();

// Takes the first address that answers. Throws no_connection.
Fd connect_tcp(const std::vector<Address>& addresses, const std::stop_token& stop);

// The IPv6 wildcard takes IPv4 too, and becomes the IPv4 one on a host with no IPv6.
Fd listen_tcp(const Address& address);

// Like wait_for(), but throws interrupted once `stop` is asked for.
bool wait_for(pollfd watched, Deadline deadline, const std::stop_token& stop);

// Gives a connection that leaves the building the host's own choice of congestion control.
void pace_if_path_is_long(int socket);

void set_option(int socket, int level, int name, int value);

}  // namespace fw
