#pragma once

#include <optional>
#include <string_view>

#include "interfaces/collective/vocabulary.hpp"

namespace plait {

/// What a benchmark calls the exchange in which each rank sends to the next one of a ring.
inline constexpr std::string_view ring_exchange_name = "send_receive";

/// What one rank of a benchmark calls, at every size.
struct Workload {
  /// None stands for the ring exchange.
  std::optional<Collective> collective;
  DataType type = DataType::fp32;
  Op op = Op::sum;
  int root = 0;
  int rank = 0;
  int ranks = 1;

  [[nodiscard]] bool reducing() const { return collective && reduces(*collective); }
  [[nodiscard]] bool rooted() const { return collective && has_root(*collective); }
  [[nodiscard]] bool has_in_place_form() const {
    return collective && collective != Collective::barrier;
  }
  [[nodiscard]] int next_rank() const { return (rank + 1) % ranks; }
  [[nodiscard]] int previous_rank() const { return (rank + ranks - 1) % ranks; }
};

}  // namespace plait
