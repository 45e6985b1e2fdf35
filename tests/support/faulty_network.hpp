#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "interfaces/host/network.hpp"
#include "interfaces/host/scheduler.hpp"
#include "tests/support/dice.hpp"

namespace plait::kit {

/// TCP between hosts in memory, on a stepped scheduler's clock. Bytes take a random time, arrive in
/// random pieces and push back on their writer; connections break, and hosts die or are cut off,
/// when the test says so. It must outlive its sockets and listeners.
class FaultyNetwork final : public Job {
 public:
  FaultyNetwork(Scheduler& scheduler, std::uint64_t seed);

  /// The network as one host sees it.
  std::unique_ptr<Network> attach(int host);

  /// Loses what is on its way on a random connection. One end or both are reset; an end that is not
  /// never hears anything again. False if there is no connection.
  bool break_a_connection();
  /// From now on nothing gets to or from the host, and nobody is told.
  void cut_off(int host) { cut_off_.insert(host); }
  /// From now on, a call that meets such a cut is refused, as by a firewall.
  void refuse_at_cuts() { refuses_at_cuts_ = true; }
  /// Closes the host's sockets and ports, as the kernel does for a process that is killed.
  void kill(int host);

 private:
  struct Segment;
  struct Side;
  struct Wire;
  class End;
  class Port;
  class Host;

  Progress step() noexcept override;
  void send(Side& to, Segment segment);
  void close(Wire& wire, std::size_t side);
  void arrive(const std::shared_ptr<Wire>& wire, std::size_t side, const Segment& segment);

  Dice dice_;
  int longest_delay_us_;
  /// What a connection holds in each direction.
  std::size_t capacity_bytes_;
  int ports_given_ = 0;
  std::map<std::string, Port*> ports_;
  std::vector<std::shared_ptr<Wire>> wires_;
  std::set<int> cut_off_;
  bool refuses_at_cuts_ = false;
  std::set<int> dead_;
};

}  // namespace plait::kit
