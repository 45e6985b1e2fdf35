#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "interfaces/host/network.hpp"

namespace plait::kit {

/// A network in memory, for a stepped scheduler: one thread uses it, and a ready handler runs on
/// the spot. Descriptors travel as duplicates. It must outlive its sockets and listeners.
class MemoryNetwork final : public Network {
 public:
  std::unique_ptr<Listener> listen(const std::string& address) override;
  std::unique_ptr<Socket> connect(const std::string& address) override;
  std::unique_ptr<Readiness> watch(int descriptor) override;

  /// From now on a read gets at most this much, and the read after it finds the socket not ready.
  void deliver_in_pieces(std::size_t bytes) { piece_bytes_ = bytes; }
  /// Ends the connections made to `address` at both ends, and loses what is on its way.
  void break_connections(const std::string& address);
  /// How many were ever made.
  [[nodiscard]] std::size_t connection_count() const { return wires_.size(); }

 private:
  struct Wire;
  class End;
  class Port;

  std::size_t piece_bytes_ = SIZE_MAX;
  int ports_given_ = 0;
  std::map<std::string, Port*> ports_;
  std::vector<std::weak_ptr<Wire>> wires_;
};

}  // namespace plait::kit
