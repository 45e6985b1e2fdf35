#include "platform/net/tls/handshake.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>
#include <utility>

#include "platform/net/tls/library.hpp"

namespace plait::tls {
namespace {

constexpr std::size_t most_identity_bytes = 32;
constexpr std::array<unsigned char, 2> aes_128_gcm_sha256{0x13, 0x01};

}  // namespace

/// OpenSSL calls these, so they must not throw.
struct Handshake::Callbacks {
  static Handshake& owner_of(const SSL* connection) {
    return *static_cast<Handshake*>(SSL_get_app_data(connection));
  }

  static int give_key(SSL* connection, SSL_SESSION** given) {
    const std::string& key = owner_of(connection).key_;
    SSL_SESSION* session = ::SSL_SESSION_new();
    if (session == nullptr ||
        ::SSL_SESSION_set1_master_key(session, reinterpret_cast<const unsigned char*>(key.data()),
                                      key.size()) != 1 ||
        ::SSL_SESSION_set_cipher(session,
                                 ::SSL_CIPHER_find(connection, aes_128_gcm_sha256.data())) != 1 ||
        ::SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) != 1) {
      ::SSL_SESSION_free(session);
      return 0;
    }
    *given = session;
    return 1;
  }

  static int offer_key(SSL* connection, const EVP_MD* /*digest*/, const unsigned char** identity,
                       std::size_t* bytes, SSL_SESSION** session) {
    const std::string& own = owner_of(connection).identity_;
    *identity = reinterpret_cast<const unsigned char*>(own.data());
    *bytes = own.size();
    return give_key(connection, session);
  }

  static int find_key(SSL* connection, const unsigned char* identity, std::size_t bytes,
                      SSL_SESSION** session) {
    if (bytes > most_identity_bytes) return 0;
    owner_of(connection).identity_.assign(reinterpret_cast<const char*>(identity), bytes);
    return give_key(connection, session);
  }

  /// This is how OpenSSL hands out secrets: as `LABEL CLIENT_RANDOM SECRET`, in hexadecimal.
  static void note_secret(const SSL* connection, const char* text) {
    const std::string_view line = text;
    const bool is_clients = line.starts_with("CLIENT_TRAFFIC_SECRET_0 ");
    if (!is_clients && !line.starts_with("SERVER_TRAFFIC_SECRET_0 ")) return;
    Handshake& owner = owner_of(connection);
    Secret& secret =
        is_clients == owner.is_client_ ? owner.secrets_.sending : owner.secrets_.receiving;
    std::size_t bytes = 0;
    if (::OPENSSL_hexstr2buf_ex(secret.data(), secret.size(), &bytes, text + line.rfind(' ') + 1,
                                '\0') == 1 &&
        bytes == secret.size()) {
      ++owner.secrets_known_;
    }
  }
};

Handshake::Handshake(std::string key, std::string identity)
    : key_(std::move(key)),
      identity_(std::move(identity)),
      is_client_(!identity_.empty()),
      connection_(nullptr, Library::free) {
  identity_.reserve(most_identity_bytes);
  const Library library;
  ::SSL_CTX_set_keylog_callback(library.context(), Callbacks::note_secret);
  connection_.reset(::SSL_new(library.context()));
  SSL* connection = connection_.get();
  require(connection != nullptr, "start a TLS handshake");
  ::SSL_set0_rbio(connection, ::BIO_new(::BIO_s_mem()));
  ::SSL_set0_wbio(connection, ::BIO_new(::BIO_s_mem()));
  require(::SSL_get_rbio(connection) != nullptr && ::SSL_get_wbio(connection) != nullptr &&
              SSL_set_app_data(connection, this) == 1,
          "start a TLS handshake");
  if (is_client_) {
    // No certificate is trusted, so a server has to know the key.
    ::SSL_set_verify(connection, SSL_VERIFY_PEER, nullptr);
    ::SSL_set_psk_use_session_callback(connection, Callbacks::offer_key);
    ::SSL_set_connect_state(connection);
  } else {
    ::SSL_set_psk_find_session_callback(connection, Callbacks::find_key);
    ::SSL_set_accept_state(connection);
  }
}

std::string Handshake::advance(std::string_view record) {
  const Library library;
  SSL* connection = connection_.get();
  require(record.empty() || ::BIO_write(::SSL_get_rbio(connection), record.data(),
                                        static_cast<int>(record.size())) > 0,
          "go on with a TLS handshake");
  judge(::SSL_do_handshake(connection));
  std::string answer(::BIO_ctrl_pending(::SSL_get_wbio(connection)), '\0');
  ::BIO_read(::SSL_get_wbio(connection), answer.data(), static_cast<int>(answer.size()));
  return answer;
}

void Handshake::judge(int result) {
  if (result == 1 && ::SSL_session_reused(connection_.get()) == 1 && secrets_known_ == 2) {
    state_ = State::done;
  } else if (::SSL_get_error(connection_.get(), result) != SSL_ERROR_WANT_READ) {
    // Which alert a server sends for a wrong key depends on its version of OpenSSL.
    const int reason = ERR_GET_REASON(::ERR_peek_error());
    const bool has_other_key = reason == SSL_R_BINDER_DOES_NOT_VERIFY ||
                               reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER ||
                               reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR;
    state_ = has_other_key ? State::wrong_key : State::failed;
    failure_ = failure_reason();
  }
}

}  // namespace plait::tls
