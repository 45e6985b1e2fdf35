#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "interfaces/host/network.hpp"

namespace plait {

/// Whole packets over a socket, each after its length. It never reads past the packet that it is
/// on, so the socket can be handed on for other use. One thread at a time.
class PacketSocket {
 public:
  struct Received {
    std::string bytes;
    std::vector<Descriptor> descriptors;
  };

  /// A peer that announces more than `most_bytes` ends the connection.
  PacketSocket(std::unique_ptr<Socket> socket, std::size_t most_bytes)
      : socket_(std::move(socket)), most_bytes_(most_bytes) {}

  /// Queues the packet and writes what it can. The descriptors must stay open until it is out.
  void send(const std::string& bytes, std::vector<int> descriptors = {});
  /// Writes what it can, and says whether nothing is left that could still be written.
  bool flush();
  [[nodiscard]] std::size_t unconfirmed_bytes() const { return socket_->unconfirmed_bytes(); }

  std::optional<Received> receive();

  /// Empty until `receive` has met the end; then the cause.
  [[nodiscard]] const std::string& ended() const {
    return fault_.empty() ? socket_->ended() : fault_;
  }

  /// Has `handler` called when there may be something to receive, or room to flush.
  void when_ready(const ReadyHandler& handler);

  std::unique_ptr<Socket> release() { return std::move(socket_); }

 private:
  struct Outgoing {
    std::string bytes;
    std::vector<int> descriptors;
    std::size_t written = 0;
  };

  bool fill(std::size_t bytes);

  std::unique_ptr<Socket> socket_;
  std::size_t most_bytes_;
  std::deque<Outgoing> outgoing_;
  Received incoming_;  // With its length in front.
  std::size_t filled_ = 0;
  std::string fault_;
};

}  // namespace plait
