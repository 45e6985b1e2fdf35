#include "components/transport_manager/connection.hpp"

#include <utility>

#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

/// After this many, the actor's other messages get their turn.
constexpr int most_packets_in_a_row = 32;

}  // namespace

void Connection::listen(PacketHandler on_packet, EndHandler on_end) {
  on_packet_ = std::move(on_packet);
  on_end_ = std::move(on_end);
  pump_later()();
}

void Connection::pause() {
  on_packet_ = nullptr;
  on_end_ = nullptr;
}

void Connection::send(const std::string& bytes, std::vector<int> descriptors) {
  socket_.send(bytes, std::move(descriptors));
  if (!socket_.flush()) socket_.when_ready(pump_later());
}

std::unique_ptr<Socket> Connection::release() {
  if (!socket_.flush())
    throw Error(ErrorKind::system, "a new socket has no room for the few bytes of a handshake");
  pause();
  return socket_.release();
}

ReadyHandler Connection::pump_later() {
  return context_.errand([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->pump();
  });
}

void Connection::pump() {
  try {
    for (int i = 0; i < most_packets_in_a_row && on_packet_; ++i) {
      socket_.flush();
      auto received = socket_.receive();
      if (!received && !socket_.ended().empty()) throw Error(ErrorKind::peer_lost, socket_.ended());
      if (!received) break;
      const PacketHandler handler = on_packet_;
      handler(Packet(received->bytes), received->descriptors);
      if (weak_from_this().use_count() == 1) return;  // The handler has dropped this connection.
    }
    if (on_packet_) socket_.when_ready(pump_later());
  } catch (...) {
    const EndHandler handler = on_end_;
    pause();
    if (!handler) throw;
    handler(current_error());
  }
}

}  // namespace plait
