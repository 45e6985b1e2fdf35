#include "platform/net/tls/library.hpp"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>

#include <cstdlib>
#include <memory>

#include "plait/error.hpp"
#include "platform/os/system_error.hpp"

namespace plait::tls {
namespace {

/// Setting it up takes milliseconds, which is too long for each connection.
struct Loaded {
  std::once_flag guards_forks;
  std::mutex mutex;
  OSSL_LIB_CTX* algorithms = nullptr;
  SSL_CTX* context = nullptr;
  bool is_exiting = false;
};

constinit Loaded loaded;

void guard_forks() {
  const auto unlock = [] { loaded.mutex.unlock(); };
  const int error = ::pthread_atfork([] { loaded.mutex.lock(); }, unlock, unlock);
  if (error != 0) throw_system_error("register a fork handler", error);
}

void note_exit() {
  const std::scoped_lock lock(loaded.mutex);
  loaded.is_exiting = true;
}

/// Overrides whatever the system's configuration says of these.
bool configure(SSL_CTX* context) {
  ::SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  return SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
         SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) == 1 &&
         SSL_CTX_set1_groups_list(context, "X25519") == 1 &&
         ::SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1 &&
         ::SSL_CTX_set_block_padding(context, 0) == 1 && ::SSL_CTX_set_num_tickets(context, 0) == 1;
}

void load() {
  constexpr std::string_view action = "start OpenSSL";
  if (loaded.algorithms == nullptr) loaded.algorithms = ::OSSL_LIB_CTX_new();
  require(loaded.algorithms != nullptr, action);
  std::unique_ptr<SSL_CTX, decltype(&::SSL_CTX_free)> context(
      ::SSL_CTX_new_ex(loaded.algorithms, nullptr, ::TLS_method()), ::SSL_CTX_free);
  // OpenSSL has registered its own handler by now, so ours runs before it.
  require(context && configure(context.get()) && std::atexit(note_exit) == 0, action);
  loaded.context = context.release();
}

}  // namespace

Library::Library() {
  std::call_once(loaded.guards_forks, guard_forks);
  lock_ = std::unique_lock(loaded.mutex);
  if (loaded.is_exiting)
    throw Error(ErrorKind::system, "cannot open a connection: the process is exiting");
  if (loaded.context == nullptr) load();
}

Library::~Library() { ::ERR_clear_error(); }

SSL_CTX* Library::context() const { return loaded.context; }

void Library::free(SSL* connection) noexcept {
  const std::scoped_lock lock(loaded.mutex);
  if (!loaded.is_exiting) ::SSL_free(connection);
}

std::string failure_reason() {
  const char* reason = ::ERR_reason_error_string(::ERR_peek_error());
  return reason != nullptr ? reason : "OpenSSL gives no reason";
}

void require(bool succeeded, std::string_view action) {
  if (succeeded) return;
  const std::string reason = failure_reason();
  ::ERR_clear_error();
  throw Error(ErrorKind::system, fmt::format("cannot {}: {}", action, reason));
}

}  // namespace plait::tls
