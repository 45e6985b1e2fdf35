#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bus/actor.hpp"
#include "platform/net/packet.hpp"
#include "platform/net/packet_socket.hpp"

namespace plait {

/// A socket whose packets arrive as handlers of an actor. Dropping the last reference closes it.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using PacketHandler = std::function<void(const Packet&, std::vector<Descriptor>&)>;
  /// Gets a `peer_lost` error when the stream ends, or whatever the packet handler threw.
  using EndHandler = std::function<void(const Error&)>;

  Connection(Context& context, std::unique_ptr<Socket> socket, std::size_t most_packet_bytes)
      : context_(context), socket_(std::move(socket), most_packet_bytes) {}

  /// Replaces the handlers. They are not called from inside this, or from inside `send`.
  void listen(PacketHandler on_packet, EndHandler on_end);
  /// Leaves further packets unread until the next `listen`.
  void pause();

  template <class Root, class Fill>
  void send(Fill fill, std::vector<int> descriptors = {}) {
    send(serialize<Root>(fill), std::move(descriptors));
  }
  void send(const std::string& bytes, std::vector<int> descriptors = {});

  /// Whether the other host has confirmed all that was written to the socket.
  [[nodiscard]] bool is_confirmed() const { return socket_.unconfirmed_bytes() == 0; }

  /// Ends the connection's own use of the socket.
  std::unique_ptr<Socket> release();

 private:
  void pump();
  ReadyHandler pump_later();

  Context& context_;
  PacketSocket socket_;
  PacketHandler on_packet_;
  EndHandler on_end_;
};

}  // namespace plait
