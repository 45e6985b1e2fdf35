//   called -> caller   greeting: magic, digest of the label, challenge
//   caller -> called   its own challenge, and its proof
//   called -> caller   its proof, or zeros
//
// A proof is a keyed BLAKE2b of the prover's role and both challenges. The called side speaks
// first, so a caller that tries a stranger's port sends it nothing; and it proves last, so a
// stranger who calls gets nothing to guess the secret against.

#include "platform/authentication.hpp"

#include <sodium.h>

#include <array>
#include <system_error>
#include <utility>

#include "plait/error.hpp"
#include "platform/addresses.hpp"
#include "platform/random.hpp"

namespace plait {
namespace {

constexpr std::string_view magic = "plait/1\n";
constexpr std::string_view someone_else = "another program or job listens there";
constexpr std::size_t label_bytes = 8;
constexpr std::size_t challenge_bytes = 32;
constexpr std::size_t proof_bytes = crypto_generichash_BYTES;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string hash(std::string_view text, std::string_view key) {
  if (::sodium_init() < 0) throw Error(ErrorKind::system, "cannot start libsodium");
  std::string result(proof_bytes, '\0');
  ::crypto_generichash(reinterpret_cast<unsigned char*>(result.data()), result.size(),
                       bytes_of(text), text.size(), key.empty() ? nullptr : bytes_of(key),
                       key.size());
  return result;
}

class AuthenticatedSocket final : public Socket {
 public:
  AuthenticatedSocket(std::unique_ptr<Socket> socket, const Credentials& credentials, bool calls)
      : socket_(std::move(socket)),
        preamble_(std::string(magic) + digest_of(credentials.label).substr(0, label_bytes)),
        key_(digest_of(credentials.secret)),
        phase_(calls ? Phase::awaits_greeting : Phase::awaits_callers_proof) {
    if (!calls) unsent_ = preamble_ + challenge_;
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
  enum class Phase : std::uint8_t {
    awaits_greeting,
    awaits_callers_proof,
    awaits_calleds_proof,
    open
  };

  bool is_open() { return (phase_ == Phase::open && unsent_.empty()) || advance(); }

  bool advance() {
    while (send() && refusal_.empty()) {
      if (phase_ == Phase::open) return true;
      if (phase_ == Phase::awaits_greeting ? !answer_greeting() : !check_proof()) break;
    }
    return false;
  }

  bool answer_greeting() {
    const bool complete = receive(preamble_.size() + challenge_bytes);
    if (!preamble_.starts_with(received_.substr(0, preamble_.size()))) refusal_ = someone_else;
    if (!complete || !refusal_.empty()) return false;
    challenges_ = std::exchange(received_, {}).substr(preamble_.size()) + challenge_;
    unsent_ = challenge_ + hash("caller" + challenges_, key_);
    phase_ = Phase::awaits_calleds_proof;
    return true;
  }

  bool check_proof() {
    const bool is_called = phase_ == Phase::awaits_callers_proof;
    if (!receive(is_called ? challenge_bytes + proof_bytes : proof_bytes)) return false;
    if (is_called) challenges_ = challenge_ + received_.substr(0, challenge_bytes);
    const std::string expected = hash((is_called ? "caller" : "called") + challenges_, key_);
    const bool proved = ::sodium_memcmp(expected.data(), &received_[received_.size() - proof_bytes],
                                        proof_bytes) == 0;
    if (is_called)
      unsent_ = proved ? hash("called" + challenges_, key_) : std::string(proof_bytes, '\0');
    if (proved) {
      phase_ = Phase::open;
    } else {
      refusal_ = wrong_secret;
    }
    return true;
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
    received_.resize(bytes);
    received_.resize(
        before +
        socket_->read(std::as_writable_bytes(std::span(received_)).subspan(before), nullptr));
    return received_.size() == bytes;
  }

  std::unique_ptr<Socket> socket_;
  std::string preamble_;
  std::string key_;
  Phase phase_;
  std::string challenge_ = random_hex(challenge_bytes / 2);
  std::string challenges_;  // The called side's, and then the caller's.
  std::string unsent_;
  std::string received_;
  std::string refusal_;
};

}  // namespace

bool means_nobody_listens(std::string_view cause) {
  return cause == someone_else || cause == std::generic_category().message(ECONNREFUSED);
}

std::string digest_of(std::string_view text) { return hash(text, {}); }

std::unique_ptr<Socket> authenticate_as_caller(std::unique_ptr<Socket> socket,
                                               const Credentials& credentials) {
  return std::make_unique<AuthenticatedSocket>(std::move(socket), credentials, true);
}

std::unique_ptr<Socket> authenticate_as_called(std::unique_ptr<Socket> socket,
                                               const Credentials& credentials) {
  return std::make_unique<AuthenticatedSocket>(std::move(socket), credentials, false);
}

std::unique_ptr<Socket> dial(Network& network, const std::string& address,
                             const Credentials& credentials) {
  std::unique_ptr<Socket> socket = network.connect(address);
  return is_tcp(address) ? authenticate_as_caller(std::move(socket), credentials)
                         : std::move(socket);
}

}  // namespace plait
