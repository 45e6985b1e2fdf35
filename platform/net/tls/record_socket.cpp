// OpenSSL's own record layer allocates for each record, copies what it decrypts and makes a system
// call for each 16 KiB. So it is left behind after the handshake, as with the kernel's TLS. On the
// wire nothing differs.
//
// A socket has no flush: what a write reports as moved must be on its way. So while sealed bytes
// wait for room, the last byte of their content is *held back*, and reported by the write that
// gets them out. The writer offers that byte again, as it would any other.

#include "platform/net/tls/record_socket.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace plait::tls {
namespace {

constexpr std::byte alert_type{21};
constexpr std::byte handshake_type{22};
constexpr std::byte data_type{23};
constexpr std::array key_update{std::byte{24}, std::byte{0}, std::byte{0}, std::byte{1},
                                std::byte{0}};
constexpr std::array close_notify{std::byte{1}, std::byte{0}};

constexpr std::size_t overhead_bytes = record_header_bytes + 1 + tag_bytes;
constexpr std::size_t most_sealed_bytes = most_record_bytes + overhead_bytes;
/// For one system call. The rest is for a frame's header, which should not cost another.
constexpr std::size_t outgoing_bytes = (8 * most_sealed_bytes) + 1024;
constexpr std::size_t incoming_bytes = 9 * most_sealed_bytes;
constexpr std::size_t most_record_pieces = 4;

class RecordSocket final : public Socket {
 public:
  RecordSocket(std::unique_ptr<Socket>&& socket, const Secrets& secrets,
               std::uint64_t records_per_key)
      : sealer_(secrets.sending, records_per_key),
        opener_(secrets.receiving),
        socket_(std::move(socket)) {}

  std::size_t read(std::span<std::byte> into, std::vector<Descriptor>* /*descriptors*/) override {
    std::size_t bytes = 0;
    while (bytes < into.size() && ended_.empty()) {
      const std::span room = into.subspan(bytes);
      if (!opened_.empty()) {
        const std::size_t taken = std::min(room.size(), opened_.size());
        std::memcpy(room.data(), opened_.data(), taken);
        opened_ = opened_.subspan(taken);
        bytes += taken;
      } else if (!has_record()) {
        if (bytes > 0 || !receive()) break;
      } else if (record_length(unopened_.data()) <= room.size() + tag_bytes) {
        bytes += open_record(room.data());
      } else if (bytes == 0) {
        std::byte* content = unopened_.data() + record_header_bytes;
        opened_ = {content, open_record(content)};
      } else {
        break;
      }
    }
    return bytes;
  }

  std::size_t write(std::span<const Bytes> pieces, std::span<const int> /*descriptors*/) override {
    std::size_t total = 0;
    for (const Bytes piece : pieces) total += piece.size();
    if (total == 0 || broken()) return 0;
    std::size_t taken = unsent_.empty() ? 0 : 1;
    while (send()) {
      if (taken == total) return total;
      taken = seal_batch(pieces, taken, total);
    }
    return taken - 1;
  }

  [[nodiscard]] const std::string& ended() const override {
    return ended_.empty() ? socket_->ended() : ended_;
  }
  [[nodiscard]] bool broken() const override { return is_shut_ || socket_->broken(); }

  void shut_down() override {
    if (!std::exchange(is_shut_, true) && send()) {
      seal_message(alert_type, close_notify);
      send();
    }
    unsent_ = {};
    socket_->shut_down();
  }

  [[nodiscard]] std::size_t unconfirmed_bytes() const override {
    return socket_->unconfirmed_bytes();
  }

  void when_readable(ReadyHandler handler) override {
    if (!opened_.empty() || has_record() || !ended_.empty()) {
      handler();
    } else {
      socket_->when_readable(std::move(handler));
    }
  }
  void when_writable(ReadyHandler handler) override { socket_->when_writable(std::move(handler)); }

 private:
  /// Seals as many records as fit, from byte `taken` of the pieces on, and returns where it got to.
  std::size_t seal_batch(std::span<const Bytes> pieces, std::size_t taken, std::size_t total) {
    constexpr std::size_t room = outgoing_bytes - key_update.size() - (2 * overhead_bytes);
    while (taken < total && unsent_.size() + std::min(total - taken, most_record_bytes) <= room) {
      std::array<Bytes, most_record_pieces + 1> content;
      std::size_t count = 0;
      std::size_t bytes = 0;
      std::size_t skipped = taken;
      for (const Bytes piece : pieces) {
        const Bytes rest = piece.subspan(std::min(skipped, piece.size()));
        skipped -= piece.size() - rest.size();
        if (rest.empty() || bytes == most_record_bytes || count == most_record_pieces) continue;
        content[count] = rest.first(std::min(rest.size(), most_record_bytes - bytes));
        bytes += content[count++].size();
      }
      content[count++] = {&data_type, 1};
      if (sealer_.is_worn()) {
        seal_message(handshake_type, key_update);
        sealer_.update();
      }
      seal(std::span(content).first(count), bytes);
      taken += bytes;
    }
    return taken;
  }

  void seal_message(std::byte type, Bytes message) {
    seal(std::array{message, Bytes(&type, 1)}, message.size());
  }

  /// The last piece is the record's type, which `bytes` leaves out.
  void seal(std::span<const Bytes> content, std::size_t bytes) {
    const std::size_t length = bytes + 1 + tag_bytes;
    const std::array header{data_type, std::byte{3}, std::byte{3},
                            static_cast<std::byte>(length >> 8U), static_cast<std::byte>(length)};
    std::byte* record = outgoing_.get() + unsent_.size();
    std::ranges::copy(header, record);
    sealer_.seal(header, content, record + header.size());
    unsent_ = {outgoing_.get(), unsent_.size() + header.size() + length};
  }

  bool send() {
    if (!unsent_.empty()) unsent_ = unsent_.subspan(socket_->write(std::span(&unsent_, 1), {}));
    return unsent_.empty();
  }

  /// One with an impossible length counts, and does not open.
  [[nodiscard]] bool has_record() const {
    if (unopened_.size() < record_header_bytes) return false;
    const std::size_t bytes = record_header_bytes + record_length(unopened_.data());
    return bytes <= unopened_.size() || bytes > most_sealed_bytes;
  }

  bool receive() {
    std::byte* start = incoming_.get();
    if (unopened_.empty() || unopened_.data() + most_sealed_bytes > start + incoming_bytes) {
      std::ranges::copy(unopened_, start);
      unopened_ = {start, unopened_.size()};
    }
    const std::size_t read =
        socket_->read({unopened_.data() + unopened_.size(), start + incoming_bytes}, nullptr);
    unopened_ = {unopened_.data(), unopened_.size() + read};
    return read > 0;
  }

  /// Returns how many bytes of the stream it has put at `to`.
  std::size_t open_record(std::byte* to) {
    const std::size_t length = record_length(unopened_.data());
    if (record_header_bytes + length > most_sealed_bytes || length <= tag_bytes ||
        !opener_.open(unopened_.first(record_header_bytes),
                      unopened_.subspan(record_header_bytes, length), to)) {
      ended_ = was_altered;
      is_shut_ = true;
      socket_->shut_down();
      return 0;
    }
    unopened_ = unopened_.subspan(record_header_bytes + length);
    const Bytes content(to, length - tag_bytes - 1);
    const std::byte type = to[content.size()];
    if (type == data_type) return content.size();
    if (type == handshake_type && std::ranges::equal(content, key_update)) {
      opener_.update();
    } else {
      ended_ = type == alert_type ? "the connection was closed"
                                  : "the peer does not speak Plait's protocol";
    }
    return 0;
  }

  RecordKey sealer_;
  RecordKey opener_;
  // They take up memory only as far as they are used.
  std::unique_ptr<std::byte[]> outgoing_ =
      std::make_unique_for_overwrite<std::byte[]>(outgoing_bytes);
  std::unique_ptr<std::byte[]> incoming_ =
      std::make_unique_for_overwrite<std::byte[]>(incoming_bytes);
  std::unique_ptr<Socket> socket_;
  Bytes unsent_;
  Bytes opened_;  // Of a record for which the reader had no room.
  std::span<std::byte> unopened_;
  std::string ended_;
  bool is_shut_ = false;
};

}  // namespace

std::unique_ptr<Socket> make_record_socket(std::unique_ptr<Socket>&& socket, const Secrets& secrets,
                                           std::uint64_t records_per_key) {
  return std::make_unique<RecordSocket>(std::move(socket), secrets, records_per_key);
}

}  // namespace plait::tls
