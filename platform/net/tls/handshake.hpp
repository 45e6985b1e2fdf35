#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "platform/net/tls/record_key.hpp"

namespace plait::tls {

/// One end of a TLS 1.3 handshake with a pre-shared key and an ephemeral key exchange, so that
/// whoever learns the key later still cannot read what follows. It does no input or output.
class Handshake {
 public:
  enum class State : std::uint8_t { under_way, done, wrong_key, failed };

  /// A client gives an `identity` of at most 32 bytes, and a server none.
  Handshake(std::string key, std::string identity);
  Handshake(const Handshake&) = delete;
  Handshake& operator=(const Handshake&) = delete;

  /// Takes a whole record, or nothing to start a client, and returns what to send.
  std::string advance(std::string_view record);

  [[nodiscard]] State state() const { return state_; }
  /// Why it `failed`.
  [[nodiscard]] const std::string& failure() const { return failure_; }

  /// These are for when it is `done`. The client's identity is as well protected as the rest.
  [[nodiscard]] const std::string& identity() const { return identity_; }
  [[nodiscard]] const Secrets& secrets() const { return secrets_; }

 private:
  struct Callbacks;

  void judge(int result);

  std::string key_;
  std::string identity_;
  bool is_client_;
  State state_ = State::under_way;
  std::string failure_;
  Secrets secrets_;
  int secrets_known_ = 0;
  std::unique_ptr<SSL, void (*)(SSL*)> connection_;
};

}  // namespace plait::tls
