#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "interfaces/collective/link.hpp"
#include "interfaces/collective/plan.hpp"

namespace plait {

/// Of each slice of a block but the last. It is a whole number of cache lines, so that ranks do not
/// share a line of a shared buffer.
constexpr std::size_t bytes_of_part(std::size_t block_bytes, std::uint32_t parts) {
  const std::size_t lines = (block_bytes + 63) / 64;
  return (lines + parts - 1) / parts * 64;
}

/// A plan as the executor wants it: flat arrays that point at each other, with the order on the
/// links turned into dependencies.
struct Program {
  /// A slice or a scratch slot that the plan names. Each call fills in where its slices are.
  struct Place {
    std::uintptr_t address = 0;
    std::size_t bytes = 0;
    std::size_t block_count = 0;
    /// All ones for a slice, whose segments follow each other; 0 for a slot, which is reused.
    std::uintptr_t advances = 0;
    Operand::Kind kind = Operand::Kind::input;
    std::uint32_t block = 0;
    std::uint32_t part = 0;

    [[nodiscard]] std::byte* at(std::size_t offset) const {
      // An integer, because a buffer that this rank lacks still has an extent, but no address.
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      return reinterpret_cast<std::byte*>(address + (offset & advances));
    }
  };

  /// An operand: a place, or else the link to `peer`.
  struct Port {
    Link* link = nullptr;
    const Place* place = nullptr;
    int peer = -1;
    bool in_place = false;     ///< This round's frame goes from the task's home.
    std::uint64_t ticket = 0;  ///< Of the latest frame that did.
  };

  struct Step {
    std::span<Port> sources;
    std::span<Port> destinations;
    const Place* extent = nullptr;
    std::span<Step* const> successors;
    std::uint32_t predecessors = 0;
    std::uint32_t waiting_for = 0;  ///< Predecessors not yet done in this round.
    bool completes = false;
    /// Its first destination is output that the plan does not touch again.
    bool may_stream = false;
    bool may_lend = false;
    const Place* home = nullptr;
    /// A slice whose next segment is fetched from memory while this step waits for a peer's lines.
    const Place* ahead = nullptr;
    /// Ports that may have lent what this step overwrites.
    std::vector<const Port*> lenders;
  };

  /// A link's only frames in one direction, which are a copy of one slice that nothing else writes.
  struct Run {
    const Port* port = nullptr;
    const Place* slice = nullptr;
  };

  /// The plan must be well formed.
  explicit Program(const Plan& plan);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  std::vector<Place> places;  ///< Slices first.
  std::size_t slice_count = 0;
  std::vector<Port> ports;
  std::vector<Step> steps;  ///< One for each task.
  std::vector<Step*> successors;
  std::vector<Step*> roots;
  std::vector<Run> outgoing_runs;
  std::vector<Run> incoming_runs;
  std::size_t widest_step = 0;
  bool receives = false;
};

}  // namespace plait
