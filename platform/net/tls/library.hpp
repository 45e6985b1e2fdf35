#pragma once

#include <openssl/types.h>

#include <mutex>
#include <string>
#include <string_view>

namespace plait::tls {

/// One thread's turn with OpenSSL, which the host may be using too. A fork or the process's exit
/// waits for the turn to end, so that a child inherits no held lock and OpenSSL is not torn down
/// under a device thread. The turn leaves nothing in the thread's error queue.
///
/// Plait's algorithms come from a library context of its own, which it never changes or frees.
class Library {
 public:
  /// Throws once the process is exiting.
  Library();
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  /// For TLS 1.3 with X25519 and TLS_AES_128_GCM_SHA256, and nothing else.
  [[nodiscard]] SSL_CTX* context() const;

  /// In a turn of its own; while the process exits, it does nothing.
  static void free(SSL* connection) noexcept;

 private:
  std::unique_lock<std::mutex> lock_;
};

/// Of the oldest error in this thread's queue.
std::string failure_reason();
/// Throws "cannot `action`: the reason" unless `succeeded`.
void require(bool succeeded, std::string_view action);

}  // namespace plait::tls
