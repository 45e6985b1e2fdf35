#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "interfaces/device/move_kernel.hpp"

namespace plait {

/// What a task reads or writes.
///
/// A call's data is one *block*, or a block for each rank. A plan cuts every block into the same
/// number of parts, its *slices*: part `p` of block `b` is slice `b * parts + p`. How long a slice
/// is, and where it lies in a buffer, is worked out when a call starts.
struct Operand {
  enum class Kind : std::uint8_t { input, output, scratch, link };

  Kind kind = Kind::input;
  /// A slice of the input or output, a slot of the scratch, or the rank at the link's other end.
  std::uint32_t index = 0;

  [[nodiscard]] bool is_link() const { return kind == Kind::link; }

  friend bool operator==(const Operand&, const Operand&) = default;
};

/// A *move* copies its one source, or reduces its several, into every destination; a link as a
/// source is a receive, and as a destination a send.
struct Task {
  std::vector<Operand> sources;
  std::vector<Operand> destinations;
  /// The input or output slice whose length all operands have.
  Operand extent;
  /// Earlier tasks that must be done first. Beyond this, the tasks that send on one link run in the
  /// plan's order, and so do those that receive from one.
  std::vector<std::uint32_t> after = {};
  /// The algorithm's step. It never falls along a plan.
  std::uint32_t step = 0;
  /// This reduction adds the last contributions, so `avg` divides here.
  bool completes = false;
};

/// One rank's part of a collective. It runs in *rounds*: in round `r`, each task handles segment
/// `r` of its slice. A task whose slice has no such segment is skipped, except in round 0, where it
/// moves empty frames, because they carry the call's signature.
struct Plan {
  std::string algorithm;
  std::uint32_t parts = 1;
  /// Each slot holds one segment.
  std::uint32_t scratch_slots = 0;
  /// The same on all ranks, and a multiple of the largest element.
  std::size_t segment_bytes = 0;
  /// Input slice `s` is the same memory as output slice `s`.
  bool in_place = false;
  std::vector<Task> tasks;
  /// The handle of a `Codec`, which the dispatcher takes out of the table, or 0; and the ranks,
  /// ascending, whose links it serves.
  std::uint64_t codec = 0;
  std::vector<int> coded_peers = {};
};

/// Equal for two buffer operands of the plan exactly when they are the same memory.
std::uint64_t place_of(const Plan& plan, Operand operand);

/// The ranks that the plan has links to, ascending.
std::vector<int> peers_of(const Plan& plan);

/// For each task, those that it directly waits for: its `after`, and the one before it on each
/// link.
std::vector<std::vector<std::uint32_t>> predecessors_of(const Plan& plan);

/// Throws unless the plan is well formed for this rank: indices in range, dependencies that point
/// backwards, no write to the input. That it computes the right thing is another matter.
void check_form(const Plan& plan, int rank, int size, std::uint32_t blocks);

/// The user's buffer that holds what the task sends, if any: the source of a plain send, or else
/// its first output destination. Peers may read there instead of from a copy.
const Operand* home_of(const Task& task);

/// Whether a task may leave its home lent to its peers, and who must then wait for the return.
struct Loan {
  static constexpr std::uint32_t no_task = UINT32_MAX;

  bool allowed = false;
  std::uint32_t next_writer = no_task;
};

/// One for each task. A loan is allowed if the home is not written again, or only in a later step
/// than the send, since peers take a step's frames without waiting for any later step.
std::vector<Loan> loans_of(const Plan& plan);

}  // namespace plait
