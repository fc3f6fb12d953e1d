#include "transport/tls.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>

#include "base/error.h"

namespace fw {
namespace {

constexpr std::chrono::seconds kHandshakeLimit{15};
constexpr const char* kCipherSuite = "TLS_AES_256_GCM_SHA384";
constexpr std::array<uint8_t, 2> kCipherSuiteId{0x13, 0x02};
constexpr std::string_view kExporterLabel = "EXPORTER-framewire-lanes";

struct Offered {
  const Key& key;
  std::string identity;
};

SSL_SESSION* session_for(SSL* ssl, const Key& key) {
  Handle<SSL_SESSION, SSL_SESSION_free> session(SSL_SESSION_new());
  const bool made = session &&
                    SSL_SESSION_set1_master_key(session.get(), key.secret.data(), sizeof key.secret) == 1 &&
                    SSL_SESSION_set_cipher(session.get(), SSL_CIPHER_find(ssl, kCipherSuiteId.data())) == 1 &&
                    SSL_SESSION_set_protocol_version(session.get(), TLS1_3_VERSION) == 1;
  return made ? session.release() : nullptr;
}

int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const uint8_t** identity, size_t* length,
              SSL_SESSION** session) {
  const auto& offered = *static_cast<const Offered*>(SSL_get_app_data(ssl));
  *identity = reinterpret_cast<const uint8_t*>(offered.identity.data());
  *length = offered.identity.size();
  *session = session_for(ssl, offered.key);
  return *session != nullptr ? 1 : 0;
}

int look_up_key(SSL* ssl, const uint8_t* identity, size_t length, SSL_SESSION** session) {
  const auto& find_key = *static_cast<const KeyFinder*>(SSL_get_app_data(ssl));
  const std::optional<Key> key = find_key({reinterpret_cast<const char*>(identity), length});
  *session = key ? session_for(ssl, *key) : nullptr;
  return 1;
}

SSL_CTX* context() {
  static const auto shared = [] {
    Handle<SSL_CTX, SSL_CTX_free> made(SSL_CTX_new(TLS_method()));
    if (!made || SSL_CTX_set_min_proto_version(made.get(), TLS1_3_VERSION) != 1 ||
        SSL_CTX_set_ciphersuites(made.get(), kCipherSuite) != 1) {
      fail(Kind::internal, "OpenSSL has no TLS 1.3 with {}", kCipherSuite);
    }
    // A context starts with the host's settings. Left to the handshake, this would pass for a wrong key.
    const long newest = SSL_CTX_get_max_proto_version(made.get());
    if ((newest != 0 && newest < TLS1_3_VERSION) ||
        (SSL_CTX_get_options(made.get()) & SSL_OP_NO_TLSv1_3) != 0) {
      fail(Kind::internal,
           "this host's OpenSSL settings forbid TLS 1.3; see MaxProtocol and Protocol in openssl.cnf");
    }
    SSL_CTX_set_num_tickets(made.get(), 0);
    SSL_CTX_set_session_cache_mode(made.get(), SSL_SESS_CACHE_OFF);
    SSL_CTX_clear_options(made.get(), SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_mode(made.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_psk_use_session_callback(made.get(), offer_key);
    SSL_CTX_set_psk_find_session_callback(made.get(), look_up_key);
    return made;
  }();
  return shared.get();
}

TlsSession shake_hands(Fd socket, int (*step)(SSL*), const void* keys, std::string_view refusal,
                       const std::stop_token& stop) {
  set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  TlsSession session{std::move(socket), Handle<SSL, SSL_free>(SSL_new(context()))};
  SSL* ssl = session.ssl.get();
  if (ssl == nullptr || SSL_set_fd(ssl, session.socket.get()) != 1) fail(Kind::internal, "cannot start TLS");
  SSL_set_app_data(ssl, const_cast<void*>(keys));
  const Deadline deadline = Clock::now() + kHandshakeLimit;
  while (true) {
    ERR_clear_error();
    const int wants = SSL_get_error(ssl, step(ssl));
    if (wants == SSL_ERROR_NONE) break;
    if (wants != SSL_ERROR_WANT_READ && wants != SSL_ERROR_WANT_WRITE) {
      // Each of OpenSSL's libraries numbers its own reasons.
      const unsigned long error = ERR_peek_error();
      const int reason = ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0;
      if (wants != SSL_ERROR_SSL || reason == SSL_R_UNEXPECTED_EOF_WHILE_READING) {
        fail(Kind::no_connection, "the peer closed the connection before it was secured");
      }
      if (reason == SSL_R_WRONG_VERSION_NUMBER)
        fail(Kind::no_connection, "the peer is not Framewire; check the port");
      fail(Kind::not_admitted, "{}", refusal);
    }
    const short events = wants == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    if (!wait_for({session.socket.get(), events, 0}, deadline, stop)) {
      fail(Kind::no_connection, "the peer did not answer within {} s", kHandshakeLimit.count());
    }
  }
  // A server that ignores the key can still finish a handshake, with any certificate.
  if (SSL_session_reused(ssl) != 1) fail(Kind::not_admitted, "{}", refusal);
  if (SSL_export_keying_material(ssl, session.exported.data(), sizeof session.exported, kExporterLabel.data(),
                                 kExporterLabel.size(), nullptr, 0, 0) != 1) {
    fail(Kind::internal, "cannot export keys from TLS");
  }
  return session;
}

}  // namespace

TlsSession connect_tls(Fd socket, const Key& key, const std::stop_token& stop) {
  const Offered offered{key, key.identity()};
  return shake_hands(std::move(socket), SSL_connect, &offered,
                     "the service does not hold this key; get one from that host or, if it was just added, "
                     "reload the service",
                     stop);
}

TlsSession accept_tls(Fd socket, const KeyFinder& find_key, const std::stop_token& stop) {
  return shake_hands(std::move(socket), SSL_accept, &find_key,
                     "the client has no key that this service knows", stop);
}

}  // namespace fw
