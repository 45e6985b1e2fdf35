#pragma once

#include <bitset>

#include "interfaces/host/resumable.hpp"
#include "platform/devices/cuda/moves.hpp"

namespace plait::cuda {

/// A move with operands in the host's ordinary memory, which the card cannot address. The driver
/// would block to copy those, so the host passes them through pinned memory, a piece at a time.
class PageableMove {
 public:
  static constexpr std::size_t pinned_bytes = std::size_t{1} << 20U;

  /// Sources first.
  using Flags = std::bitset<Moves::most_operands>;
  static Flags find_pageable(const Move& move);

  /// What it has to itself until it is done.
  struct Means {
    StreamHandle stream;
    EventHandle event;
    std::byte* pinned;
  };

  PageableMove(DataType type, Op op, const Move& move, Flags pageable, Means means);

  /// Within a `Card::Scope`, and once the stream's earlier work is done.
  Progress step(Moves& moves);

 private:
  void begin_piece(Moves& moves);
  /// Where the card finds this piece of the operand.
  [[nodiscard]] std::byte* place_of(std::size_t operand) const;

  DataType type_;
  Op op_;
  Move whole_;
  std::array<std::byte*, Moves::most_operands> operands_{};
  Flags pageable_;
  Means means_;
  std::size_t most_piece_bytes_;
  std::size_t offset_ = 0;
  std::size_t piece_bytes_ = 0;  // 0 before the first.
};

}  // namespace plait::cuda
