#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interfaces/collective/topology.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/host/clock.hpp"

namespace plait::simulation {

/// What befalls one rank, the *victim*.
enum class Fate : std::uint8_t { none, dies, is_cut_off, never_calls };

struct Faults {
  bool retry = false;
  bool breaks = false;
  Fate fate = Fate::none;
  /// A cut refuses calls, and does not just lose them.
  bool firewall = false;
};

/// A job and its faults, all of which follow from a seed. Each rank has a host of its own.
struct Scenario {
  struct Step {
    /// None stands for a ring exchange.
    std::optional<Collective> collective;
    std::size_t bytes;
    int root;
    bool in_place;
  };

  Scenario(int number, const Faults& wanted);

  [[nodiscard]] bool loses_victim() const {
    return faults.fate == Fate::dies || faults.fate == Fate::is_cut_off;
  }

  int seed;
  Faults faults;
  int size = 0;
  Topology topology;
  std::string algorithm;
  std::vector<Step> steps;
  Milliseconds timeout{};
  Milliseconds heartbeat_limit{};

  std::vector<Milliseconds> break_times;
  int victim = -1;
  /// When it dies or is cut off; or the step that it never takes.
  Milliseconds fatal_time{};
  std::size_t fatal_step = SIZE_MAX;
};

}  // namespace plait::simulation
