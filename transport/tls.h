// TLS 1.3 with a pre-shared key and forward secrecy. Nothing else is accepted, from either side.
#pragma once

#include <openssl/ssl.h>

#include <functional>

#include "transport/key.h"
#include "transport/socket.h"

namespace fw {

struct TlsSession {
  Fd socket;
  Handle<SSL, SSL_free> ssl;
  Secret exported{};  // Known to the two ends of this session alone. Lane keys come from it.
};

using KeyFinder = std::function<std::optional<Key>(std::string_view identity)>;

// Both throw not_admitted if the peer does not hold the key, and no_connection if it does not answer.
TlsSession connect_tls(Fd socket, const Key& key, const std::stop_token& stop);
TlsSession accept_tls(Fd socket, const KeyFinder& find_key, const std::stop_token& stop);

}  // namespace fw
