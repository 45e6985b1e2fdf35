#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <tuple>
#include <vector>

#include "apps/cli/measure/trial.hpp"
#include "plait/plait.hpp"

namespace plait {

/// One rank's part in an endless series of calls that follows from a seed.
///
/// Calls come in *bursts*, which are under way together and then checked. What ranks must agree on
/// comes from a generator that all share. Each decides alone where its buffers lie, which stream it
/// uses, if any, and when it dawdles.
class RandomCalls {
 public:
  RandomCalls(const Runtime& runtime, Communicator& world, int seed);

  /// Makes the next calls, prints those that went wrong, and returns their wrong elements.
  std::size_t make(int calls);

 private:
  std::size_t make_burst(int calls);
  Workload draw_workload(const Communicator& group);
  std::size_t draw_bytes();
  Pattern& pattern_for(const Workload& workload);
  void split();
  void issue(Communicator& group, const Trial& trial, int tag);

  Communicator& world_;
  std::mt19937_64 shared_;
  std::mt19937_64 own_;
  std::uint64_t calls_made_ = 0;
  std::map<std::tuple<int, DataType, std::optional<Op>>, Pattern> patterns_;
  /// A private and a shared one for each call of a burst.
  std::vector<std::array<Arena, 2>> arenas_;
  std::optional<Communicator> part_;
  std::array<Stream, 2> streams_;
};

}  // namespace plait
