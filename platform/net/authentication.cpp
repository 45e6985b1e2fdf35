//   called -> caller   greeting: magic, digest of the label
//   caller -> called   TLS 1.3's ClientHello, whose key is made of the label and the secret
//   called -> caller   the rest of the handshake, or an alert
//
// The called side speaks first, so a caller that tries a stranger's port sends it nothing; and it
// proves last, so a stranger who calls gets nothing to guess the secret against. The name under
// which the caller offers the key is its choice of protection.

#include "platform/net/authentication.hpp"

#include <array>
#include <optional>
#include <system_error>
#include <utility>

#include "plait/error.hpp"
#include "platform/net/addresses.hpp"
#include "platform/net/gcrypt.hpp"
#include "platform/net/tls/handshake.hpp"
#include "platform/net/tls/record_socket.hpp"

namespace plait {
namespace {

constexpr std::string_view greeting_magic = "plait/2\n";
constexpr std::string_view someone_else = "another program or job listens there";
constexpr std::size_t label_bytes = 8;
constexpr std::size_t most_handshake_record_bytes = 2048;

std::string identity_for(Protection protection) {
  return protection == Protection::clear ? "clear" : "encrypted";
}

class AuthenticatedSocket final : public Socket {
 public:
  /// Only a caller has an identity.
  AuthenticatedSocket(std::unique_ptr<Socket> socket, const Credentials& credentials,
                      std::string identity)
      : socket_(std::move(socket)),
        greeting_(std::string(greeting_magic) +
                  digest_of(credentials.label).substr(0, label_bytes)),
        key_(digest_of(digest_of(credentials.label) + credentials.secret)),
        identity_(std::move(identity)),
        phase_(identity_.empty() ? Phase::shakes_hands : Phase::awaits_greeting) {
    if (identity_.empty()) unsent_ = greeting_;
  }

  std::size_t read(std::span<std::byte> into, std::vector<Descriptor>* descriptors) override {
    return is_open() ? socket_->read(into, descriptors) : 0;
  }
  std::size_t write(std::span<const Bytes> pieces, std::span<const int> descriptors) override {
    return is_open() ? socket_->write(pieces, descriptors) : 0;
  }

  [[nodiscard]] const std::string& ended() const override {
    return refusal_.empty() ? socket_->ended() : refusal_;
  }
  [[nodiscard]] bool broken() const override { return !refusal_.empty() || socket_->broken(); }
  void shut_down() override { socket_->shut_down(); }
  [[nodiscard]] std::size_t unconfirmed_bytes() const override {
    return socket_->unconfirmed_bytes();
  }

  void when_readable(ReadyHandler handler) override {
    if (!refusal_.empty()) {
      handler();
      return;
    }
    if (!unsent_.empty()) socket_->when_writable(handler);
    socket_->when_readable(std::move(handler));
  }

  void when_writable(ReadyHandler handler) override {
    if (phase_ == Phase::open) {
      socket_->when_writable(std::move(handler));
    } else {
      when_readable(std::move(handler));
    }
  }

 private:
  enum class Phase : std::uint8_t { awaits_greeting, shakes_hands, open };

  bool is_open() { return phase_ == Phase::open || advance(); }

  bool advance() {
    while (send() && refusal_.empty()) {
      if (handshake_ && handshake_->state() == tls::Handshake::State::done) {
        open();
        return true;
      }
      if (phase_ == Phase::awaits_greeting ? !answer_greeting() : !answer_record()) break;
    }
    return false;
  }

  bool answer_greeting() {
    const bool complete = receive(greeting_.size());
    if (!greeting_.starts_with(received_)) refusal_ = someone_else;
    if (!complete || !refusal_.empty()) return false;
    received_.clear();
    phase_ = Phase::shakes_hands;
    shake_hands();
    return true;
  }

  /// It reads no further than the record, since what follows the last one may be clear.
  bool answer_record() {
    if (!receive(tls::record_header_bytes)) return false;
    const std::size_t length = tls::record_length(std::as_bytes(std::span(received_)).data());
    if (length > most_handshake_record_bytes) refusal_ = "the peer does not speak Plait's protocol";
    if (!refusal_.empty() || !receive(tls::record_header_bytes + length)) return false;
    shake_hands();
    return true;
  }

  void shake_hands() {
    if (!handshake_) handshake_.emplace(key_, identity_);
    unsent_ = handshake_->advance(std::exchange(received_, {}));
    if (handshake_->state() == tls::Handshake::State::wrong_key) refusal_ = wrong_secret;
    if (handshake_->state() == tls::Handshake::State::failed)
      refusal_ = "the TLS handshake failed: " + handshake_->failure();
  }

  void open() {
    if (handshake_->identity() != identity_for(Protection::clear))
      socket_ = tls::make_record_socket(std::move(socket_), handshake_->secrets());
    handshake_.reset();
    phase_ = Phase::open;
  }

  /// A write that fails shows in the next read.
  bool send() {
    if (unsent_.empty()) return true;
    const std::array pieces{std::as_bytes(std::span(unsent_))};
    unsent_.erase(0, socket_->write(pieces, {}));
    if (socket_->broken()) unsent_.clear();
    return unsent_.empty();
  }

  bool receive(std::size_t bytes) {
    const std::size_t before = received_.size();
    if (before >= bytes) return true;
    received_.resize(bytes);
    received_.resize(
        before +
        socket_->read(std::as_writable_bytes(std::span(received_)).subspan(before), nullptr));
    return received_.size() == bytes;
  }

  std::unique_ptr<Socket> socket_;
  std::string greeting_;
  std::string key_;
  std::string identity_;
  Phase phase_;
  std::optional<tls::Handshake> handshake_;
  std::string unsent_;
  std::string received_;
  std::string refusal_;
};

}  // namespace

bool means_nobody_listens(std::string_view cause) {
  return cause == someone_else || cause == std::generic_category().message(ECONNREFUSED);
}

std::string digest_of(std::string_view text) { return hash_256(GCRY_MD_SHA256, text); }

std::unique_ptr<Socket> authenticate_as_caller(std::unique_ptr<Socket> socket,
                                               const Credentials& credentials,
                                               Protection protection) {
  return std::make_unique<AuthenticatedSocket>(std::move(socket), credentials,
                                               identity_for(protection));
}

std::unique_ptr<Socket> authenticate_as_called(std::unique_ptr<Socket> socket,
                                               const Credentials& credentials) {
  return std::make_unique<AuthenticatedSocket>(std::move(socket), credentials, "");
}

std::unique_ptr<Socket> dial(Network& network, const std::string& address,
                             const Credentials& credentials, Protection protection) {
  std::unique_ptr<Socket> socket = network.connect(address);
  return is_tcp(address) ? authenticate_as_caller(std::move(socket), credentials, protection)
                         : std::move(socket);
}

}  // namespace plait
