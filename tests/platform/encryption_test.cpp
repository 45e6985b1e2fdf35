// Connections between hosts, over a wire that the test reads and alters.

#include <gmock/gmock.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <thread>

#include "platform/net/authentication.hpp"
#include "platform/net/tls/handshake.hpp"
#include "platform/net/tls/library.hpp"
#include "platform/net/tls/record_socket.hpp"

namespace plait {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view pattern = "a tensor's bytes";
constexpr std::size_t greeting_bytes = 16;

std::string patterned(std::size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += std::string(pattern) + std::to_string(text.size());
  return text.substr(0, bytes);
}

/// One direction.
struct Wire {
  std::string bytes;  ///< All that was ever written.
  std::size_t read = 0;
  std::size_t capacity = SIZE_MAX;
  std::size_t flips_at = SIZE_MAX;
};

class WireEnd final : public Socket {
 public:
  WireEnd(Wire& in, Wire& out) : in_(in), out_(out) {}

  std::size_t read(std::span<std::byte> into, std::vector<Descriptor>* /*descriptors*/) override {
    const std::size_t bytes =
        in_.bytes.copy(reinterpret_cast<char*>(into.data()), into.size(), in_.read);
    if (in_.flips_at - in_.read < bytes) into[in_.flips_at - in_.read] ^= std::byte{1};
    in_.read += bytes;
    return bytes;
  }
  std::size_t write(std::span<const Bytes> pieces, std::span<const int> /*descriptors*/) override {
    const std::size_t bytes =
        std::min(pieces[0].size(), out_.capacity - (out_.bytes.size() - out_.read));
    out_.bytes.append(reinterpret_cast<const char*>(pieces[0].data()), bytes);
    return bytes;
  }
  [[nodiscard]] const std::string& ended() const override { return never_; }
  [[nodiscard]] bool broken() const override { return false; }
  void shut_down() override {}
  [[nodiscard]] std::size_t unconfirmed_bytes() const override { return 0; }
  void when_readable(ReadyHandler /*handler*/) override {}
  void when_writable(ReadyHandler /*handler*/) override {}

 private:
  Wire& in_;
  Wire& out_;
  std::string never_;
};

std::size_t put(Socket& socket, std::string_view text) {
  return socket.write(std::array{std::as_bytes(std::span(text))}, {});
}

std::string take_all(Socket& socket, std::size_t room_bytes = 50'000) {
  std::string all;
  std::string room(room_bytes, '\0');
  while (const std::size_t bytes = socket.read(std::as_writable_bytes(std::span(room)), nullptr))
    all.append(room, 0, bytes);
  return all;
}

struct Call {
  explicit Call(const Credentials& callers = {"job", "secret"},
                Protection protection = Protection::encrypted)
      : caller(authenticate_as_caller(std::make_unique<WireEnd>(back, forth), callers, protection)),
        called(authenticate_as_called(std::make_unique<WireEnd>(forth, back), {"job", "secret"})) {}

  /// What the called side gets of it.
  [[nodiscard]] std::string carry(std::string_view text) const {
    std::string received;
    for (int turn = 0; turn < 4; ++turn) {
      text.remove_prefix(put(*caller, text));
      received += take_all(*called);
    }
    return received;
  }

  Wire forth;
  Wire back;
  std::unique_ptr<Socket> caller;
  std::unique_ptr<Socket> called;
};

TEST(Encryption, ATapSeesThePatternOnlyIfTheCallerChoseClear) {
  const std::string text = patterned(100'000);
  for (const Protection protection : {Protection::encrypted, Protection::clear}) {
    const Call call({"job", "secret"}, protection);
    EXPECT_EQ(call.carry(text), text);
    EXPECT_EQ(put(*call.called, text), text.size());
    EXPECT_EQ(take_all(*call.caller), text);
    for (const Wire* wire : {&call.forth, &call.back})
      EXPECT_EQ(wire->bytes.find(pattern) != std::string::npos, protection == Protection::clear);
  }
}

TEST(Encryption, AFlippedBitAnywhereGivesNoWrongByteAndNoClearText) {
  const std::string text = patterned(40);
  const Call whole;
  ASSERT_EQ(whole.carry(text), text);
  const std::size_t first_data_at = whole.forth.bytes.size() - text.size() - 22;
  for (std::size_t at = 0; at < whole.forth.bytes.size(); ++at) {
    Call call;
    call.forth.flips_at = at;
    const std::string received = call.carry(text);
    // TLS ignores the version in the header of a handshake's first record.
    EXPECT_EQ(received, at == 1 || at == 2 ? received.empty() ? "" : text : "") << at;
    EXPECT_THAT(call.forth.bytes, Not(HasSubstr(pattern))) << at;
    if (at >= first_data_at + tls::record_header_bytes) {
      EXPECT_EQ(call.called->ended(), tls::was_altered) << at;
    }
  }
  EXPECT_EQ(::ERR_peek_error(), 0);
}

TEST(Encryption, AWrongSecretIsToldApartFromAnotherJobAndGetsNothingToGuessAgainst) {
  for (const Protection protection : {Protection::encrypted, Protection::clear}) {
    const Call guess({"job", "guess"}, protection);
    EXPECT_EQ(guess.carry("hello"), "");
    EXPECT_EQ(guess.caller->ended(), wrong_secret);
    EXPECT_EQ(guess.back.bytes.size(), greeting_bytes + tls::record_header_bytes + 2);  // An alert.
    EXPECT_EQ(::ERR_peek_error(), 0);
  }
  const Call astray({"other job", "secret"});
  EXPECT_EQ(astray.carry("hello"), "");
  EXPECT_TRUE(means_nobody_listens(astray.caller->ended()));
  EXPECT_EQ(astray.forth.bytes, "");
}

TEST(Encryption, ARecordedCallCannotBePlayedAgain) {
  const Call first;
  ASSERT_EQ(first.carry("hello"), "hello");
  Call second;
  second.forth.bytes = first.forth.bytes;
  EXPECT_EQ(take_all(*second.called), "");
  EXPECT_NE(second.called->ended(), "");
}

/// Past the handshake.
struct Records {
  explicit Records(std::uint64_t records_per_key = tls::safe_records_per_key)
      : writer(tls::make_record_socket(std::make_unique<WireEnd>(back, forth), {{1}, {2}},
                                       records_per_key)),
        reader(tls::make_record_socket(std::make_unique<WireEnd>(forth, back), {{2}, {1}})) {}

  Wire forth;
  Wire back;
  std::unique_ptr<Socket> writer;
  std::unique_ptr<Socket> reader;
};

TEST(Encryption, ARecordThatIsDroppedRepeatedOrCutShortGivesNothing) {
  Records whole;
  for (const char* text : {"one", "two"}) put(*whole.writer, text);
  const std::string one = whole.forth.bytes.substr(0, whole.forth.bytes.size() / 2);
  const std::string two = whole.forth.bytes.substr(one.size());
  const std::vector<std::array<std::string, 3>> cases{
      {one + two, "onetwo", ""},
      {two, "", std::string(tls::was_altered)},
      {one + one + two, "one", std::string(tls::was_altered)},
      {one + two.substr(0, two.size() - 1), "one", ""}};
  for (const auto& [on_the_wire, received, cause] : cases) {
    Records records;
    records.forth.bytes = on_the_wire;
    EXPECT_EQ(take_all(*records.reader), received);
    EXPECT_EQ(records.reader->ended(), cause);
  }
}

TEST(Encryption, AStreamGetsThroughANarrowWireWhateverTheReadersRoom) {
  const std::string text = patterned(400'000);
  for (const std::size_t capacity : {1000, 20'000, 300'000}) {
    for (const std::size_t room_bytes : {7, 16'384, 16'385, 100'000}) {
      Records records(3);
      records.forth.capacity = capacity;
      std::string received;
      // The writer does nothing more once all is reported as written.
      for (std::string_view rest = text; !rest.empty();) {
        rest.remove_prefix(put(*records.writer, rest));
        received += take_all(*records.reader, room_bytes);
      }
      EXPECT_TRUE(received == text) << capacity << " " << room_bytes;
    }
  }
}

TEST(Encryption, WhatIsAlreadyReceivedCountsAsReadable) {
  const Records records;
  put(*records.writer, "two");
  std::array<std::byte, 1> room{};
  ASSERT_EQ(records.reader->read(room, nullptr), 1);
  bool is_readable = false;
  records.reader->when_readable([&] { is_readable = true; });
  EXPECT_TRUE(is_readable);
}

/// OpenSSL all the way, with its own record layer.
class StockClient {
 public:
  static constexpr unsigned key_bytes = 32;

  StockClient() {
    ::SSL_set_bio(get(), ::BIO_new(::BIO_s_mem()), ::BIO_new(::BIO_s_mem()));
    ::SSL_clear_options(get(), SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_set1_groups_list(get(), "X25519");
    ::SSL_set_connect_state(get());
    ::SSL_set_psk_client_callback(
        get(), [](SSL*, const char*, char* identity, unsigned, unsigned char* key, unsigned) {
          std::copy_n("stock", 6, identity);
          std::fill_n(key, key_bytes, 'k');
          return key_bytes;
        });
    SSL_set_msg_callback_arg(get(), &key_updates);
    ::SSL_set_msg_callback(
        get(), [](int writes, int, int type, const void* message, std::size_t, SSL*, void* count) {
          if (writes == 0 && type == SSL3_RT_HANDSHAKE &&
              *static_cast<const char*>(message) == SSL3_MT_KEY_UPDATE)
            ++*static_cast<int*>(count);
        });
  }

  [[nodiscard]] SSL* get() const { return connection_.get(); }
  void feed(const std::string& bytes) const {
    ::BIO_write(::SSL_get_rbio(get()), bytes.data(), static_cast<int>(bytes.size()));
  }
  [[nodiscard]] std::string drain() const {
    std::string bytes(::BIO_ctrl_pending(::SSL_get_wbio(get())), '\0');
    ::BIO_read(::SSL_get_wbio(get()), bytes.data(), static_cast<int>(bytes.size()));
    return bytes;
  }

  int key_updates = 0;

 private:
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_{::SSL_CTX_new(::TLS_client_method()),
                                                        ::SSL_CTX_free};
  std::unique_ptr<SSL, void (*)(SSL*)> connection_{::SSL_new(context_.get()), ::SSL_free};
};

TEST(Encryption, OpenSslsOwnRecordLayerUnderstandsOursThroughKeyUpdates) {
  StockClient client;  // NOLINT(misc-const-correctness): it counts.
  tls::Handshake server(std::string(StockClient::key_bytes, 'k'), "");
  for (int flight = 0; flight < 2; ++flight) {
    ASSERT_EQ(::SSL_do_handshake(client.get()), flight == 0 ? -1 : 1) << tls::failure_reason();
    client.feed(server.advance(client.drain()));
  }
  ASSERT_EQ(server.state(), tls::Handshake::State::done) << server.failure();
  // Without a key exchange there would be no group, and no forward secrecy.
  EXPECT_EQ(SSL_get_negotiated_group(client.get()), NID_X25519);

  Wire in;
  Wire out;
  const auto socket =
      tls::make_record_socket(std::make_unique<WireEnd>(in, out), server.secrets(), 2);
  const std::string text = patterned(7 * tls::most_record_bytes);
  ASSERT_EQ(::SSL_key_update(client.get(), SSL_KEY_UPDATE_NOT_REQUESTED), 1);
  ASSERT_EQ(::SSL_write(client.get(), text.data(), static_cast<int>(text.size())), text.size());
  in.bytes = client.drain();
  EXPECT_TRUE(take_all(*socket) == text);

  ASSERT_EQ(put(*socket, text), text.size());
  socket->shut_down();
  client.feed(out.bytes);
  std::string received;
  std::array<char, 4096> room{};
  for (int bytes = 0; (bytes = ::SSL_read(client.get(), room.data(), room.size())) > 0;)
    received.append(room.data(), bytes);
  EXPECT_TRUE(received == text);
  EXPECT_EQ(client.key_updates, 3);
  EXPECT_EQ(::SSL_get_shutdown(client.get()), SSL_RECEIVED_SHUTDOWN);
}

/// The handler is registered first, and so runs after OpenSSL has cleaned up.
[[noreturn]] void use_a_connection_late_in_exit() {
  static const Call* call = nullptr;
  std::atexit([] { ::_exit(call->carry("late") == "late" ? 0 : 1); });
  call = new Call;
  std::atomic<bool> is_busy = false;
  std::thread([&is_busy] {
    try {
      is_busy = Call().carry("busy") == "busy";
      while (Call().carry("busy") == "busy") std::this_thread::yield();
    } catch (const std::exception&) {
      ::pause();
    }
    ::_exit(2);
  }).detach();
  if (call->carry("early") != "early") ::_exit(3);
  while (!is_busy) std::this_thread::yield();
  std::exit(4);
}

TEST(Encryption, AnOpenConnectionOutlivesOpenSslAndAHandshakeDoesNotCrashTheExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(use_a_connection_late_in_exit(), testing::ExitedWithCode(0), "");
}

TEST(Encryption, AChildThatIsForkedAmidHandshakesCanMakeItsOwn) {
  const std::jthread busy([](const std::stop_token& token) {
    while (!token.stop_requested()) {
      EXPECT_EQ(Call().carry("busy"), "busy");
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  });
  for (int fork = 0; fork < 10; ++fork) {
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(60);
      ::_exit(Call().carry("child") == "child" ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace plait
