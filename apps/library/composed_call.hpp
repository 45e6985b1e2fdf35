#pragma once

#include "apps/library/arguments.hpp"
#include "interfaces/collective/composed_calls.hpp"

namespace plait {

/// One `all_to_all_v` of a composed call. The blocks have their offsets, and none that is read
/// overlaps one that is written.
inline Event submit_exchange(detail::CommunicatorState& state, ComposedCall composed,
                             ConstBuffer input, const Blocks& input_blocks, ConstBuffer output,
                             const Blocks& output_blocks, const CallOptions& how) {
  auto [kind, call] = marshal({.collective = Collective::all_to_all_v,
                               .input = input,
                               .output = output,
                               .input_blocks = input_blocks,
                               .output_blocks = output_blocks},
                              state.size());
  call.signature.form = composed.form_for(kind.type);
  if (kind.device != DeviceId::cpu)
    call.after = Arguments(state, composed.name()).admit(kind, input, output, how.after);
  return state.submit(kind, call, how);
}

}  // namespace plait
