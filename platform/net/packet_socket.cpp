#include "platform/net/packet_socket.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

namespace plait {
namespace {

static_assert(std::endian::native == std::endian::little, "the wire formats are little-endian");

using Length = std::uint32_t;
constexpr std::size_t most_packet_descriptors = 8;

}  // namespace

void PacketSocket::send(const std::string& bytes, std::vector<int> descriptors) {
  const auto length =
      std::bit_cast<std::array<char, sizeof(Length)>>(static_cast<Length>(bytes.size()));
  outgoing_.push_back({.bytes = std::string(length.begin(), length.end()) + bytes,
                       .descriptors = std::move(descriptors)});
  flush();
}

bool PacketSocket::flush() {
  while (!outgoing_.empty() && !socket_->broken()) {
    Outgoing& packet = outgoing_.front();
    const std::array pieces{std::as_bytes(std::span(packet.bytes)).subspan(packet.written)};
    const std::size_t written = socket_->write(pieces, packet.descriptors);
    if (written == 0) break;
    packet.descriptors.clear();
    packet.written += written;
    if (packet.written == packet.bytes.size()) outgoing_.pop_front();
  }
  if (socket_->broken()) outgoing_.clear();
  return outgoing_.empty();
}

bool PacketSocket::fill(std::size_t bytes) {
  if (incoming_.bytes.size() < bytes) incoming_.bytes.resize(bytes);
  while (filled_ < bytes) {
    const auto room =
        std::as_writable_bytes(std::span(incoming_.bytes)).subspan(filled_, bytes - filled_);
    const std::size_t read = socket_->read(room, &incoming_.descriptors);
    if (incoming_.descriptors.size() > most_packet_descriptors)
      fault_ = "the peer sent too many descriptors";
    if (read == 0 || !fault_.empty()) return false;
    filled_ += read;
  }
  return true;
}

std::optional<PacketSocket::Received> PacketSocket::receive() {
  if (!fault_.empty() || !fill(sizeof(Length))) return std::nullopt;
  Length length = 0;
  std::memcpy(&length, incoming_.bytes.data(), sizeof length);
  if (length > most_bytes_) {
    fault_ = "the peer does not speak Plait's protocol";
    return std::nullopt;
  }
  if (!fill(sizeof length + length)) return std::nullopt;
  incoming_.bytes.erase(0, sizeof length);
  filled_ = 0;
  return std::exchange(incoming_, {});
}

void PacketSocket::when_ready(const ReadyHandler& handler) {
  socket_->when_readable(handler);
  if (!outgoing_.empty()) socket_->when_writable(handler);
}

}  // namespace plait
