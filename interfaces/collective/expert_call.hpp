#pragma once

#include <cstddef>
#include <limits>
#include <optional>

#include "interfaces/collective/marshalling.hpp"
#include "plait/error.hpp"

namespace plait {

/// A signature holds their number.
inline constexpr std::size_t most_experts = Signature::detail_limit - 1;

/// One rank's arguments of a dispatch or a combine. All but the values of its choices are checked.
struct ExpertCall {
  static constexpr std::size_t any_room = std::numeric_limits<std::size_t>::max();

  Collective collective = Collective::dispatch;
  Routing routing = {};
  /// Tokens and rows, or the other way round.
  ConstBuffer input = {};
  Buffer output = {};
  /// The most rows that this rank's experts may get.
  std::size_t room = 0;

  // Of a dispatch.
  Buffer counts = {};
  /// If set, it gives the output's memory.
  RowAllocator allocate = {};
  bool clears_spare_rows = false;

  /// Of a combine.
  ConstBuffer weights = {};

  /// All ranks refuse a call alike, before any token has moved. If this is set, it gets the error,
  /// and the group goes on. Otherwise the error is thrown, which ends the group.
  std::optional<Error>* refusal = nullptr;

  [[nodiscard]] std::size_t tokens() const { return routing.choices.count / routing.per_token; }
  [[nodiscard]] std::size_t row_bytes() const { return routing.width * size_of(input.type); }

  [[nodiscard]] CallKind kind() const {
    DeviceId device = input.device;
    for (const DeviceId other :
         {output.device, routing.choices.device, counts.device, weights.device})
      device = device_for(device, other);
    return {.collective = collective, .type = input.type, .device = device};
  }

  [[nodiscard]] Signature signature() const {
    return {.count = Signature::count_of(routing.width, input.foreign),
            .form = Signature::form_of(collective, input.type, Op::sum, routing.experts)};
  }
};

}  // namespace plait
