// Dispatch and combine check their arguments here. Their choices are checked when they run, since
// on a stream those may not have been computed yet.

#include <initializer_list>
#include <utility>

#include "apps/library/arguments.hpp"
#include "interfaces/collective/expert_call.hpp"

namespace plait {
namespace {

void check_routing(const Arguments& check, const Routing& routing, ConstBuffer tokens,
                   std::size_t ranks) {
  const ConstBuffer choices = routing.choices;
  check.buffer(choices, "buffer of choices");
  check.require(choices.type == DataType::int32 || choices.type == DataType::int64,
                "the choices are {}, but must be int32 or int64", name_of(choices.type));
  check.require(routing.experts >= 1 && routing.experts <= most_experts,
                "the number of experts is {}, but must be from 1 to {}", routing.experts,
                most_experts);
  check.require(routing.experts % ranks == 0,
                "{} experts do not divide among {} ranks; add some that no token chooses",
                routing.experts, ranks);
  check.require(routing.width >= 1 && routing.width <= Signature::most_elements,
                "a token has {} elements, but must have 1 to {}", routing.width,
                Signature::most_elements);
  check.require(routing.per_token >= 1, "a token needs at least one choice, which may be -1");
  check.require(choices.count % routing.per_token == 0,
                "there are {} choices, which is no multiple of the {} of a token", choices.count,
                routing.per_token);
  const std::size_t count = choices.count / routing.per_token;
  check.require(tokens.count % routing.width == 0 && tokens.count / routing.width == count,
                "there are choices for {} tokens of {} elements, but the tokens have {} elements",
                count, routing.width, tokens.count);
}

/// Returns how many it has.
std::size_t check_rows(const Arguments& check, ConstBuffer rows, const Routing& routing) {
  check.require(rows.count % routing.width == 0,
                "the rows have {} elements, which is no multiple of the {} of a token", rows.count,
                routing.width);
  return rows.count / routing.width;
}

Event submit_for_experts(detail::CommunicatorState& state, const Arguments& check,
                         ExpertCall experts, const CallOptions& how) {
  const std::initializer_list<ConstBuffer> inputs{experts.input, experts.routing.choices,
                                                  experts.weights};
  const Region output(experts.output);
  const Region counts(experts.counts);
  bool overlaps = output.overlaps(counts);
  for (const ConstBuffer& input : inputs)
    overlaps = overlaps || output.overlaps(Region(input)) || counts.overlaps(Region(input));
  check.require(!overlaps, "an output overlaps another buffer; this call does not work in place");
  const CallKind kind = experts.kind();
  Call call{.input = {}, .output = {}, .signature = experts.signature(), .experts = &experts};
  if (kind.device != DeviceId::cpu) {
    static_cast<void>(check.admit(kind, experts.routing.choices,
                                  experts.counts.count > 0 ? experts.counts : experts.weights,
                                  how.after));
    call.after = check.admit(kind, experts.input, experts.output, how.after);
  }
  std::optional<Error> refusal;
  if (how.stream == nullptr) experts.refusal = &refusal;
  Event event = state.submit(kind, call, how);
  if (refusal) throw Error(refusal->kind(), refusal->what());
  return event;
}

Event dispatch_into(detail::CommunicatorState& state, ExpertCall call, const CallOptions& how) {
  const Arguments check(state, "dispatch");
  check.buffers(call.input, call.output);
  check_routing(check, call.routing, call.input, state.size());
  call.room = call.allocate ? ExpertCall::any_room : check_rows(check, call.output, call.routing);
  const std::size_t own_experts = call.routing.experts / state.size();
  check.buffer(call.counts, "buffer of counts");
  check.require(call.counts.type == DataType::int64 && call.counts.count == own_experts,
                "the counts are {} {}, but this rank's experts need {} int64", call.counts.count,
                name_of(call.counts.type), own_experts);
  return submit_for_experts(state, check, std::move(call), how);
}

}  // namespace

Event Communicator::dispatch(ConstBuffer tokens, const Routing& routing, Buffer rows, Buffer counts,
                             const CallOptions& how) {
  return dispatch_into(detail::Access::state(*this),
                       {.routing = routing, .input = tokens, .output = rows, .counts = counts},
                       how);
}

Event Communicator::dispatch(ConstBuffer tokens, const Routing& routing, RowAllocator allocate,
                             Buffer counts, const CallOptions& how) {
  detail::CommunicatorState& state = detail::Access::state(*this);
  Arguments(state, "dispatch").require(allocate != nullptr, "the allocator is empty");
  return dispatch_into(state,
                       {.routing = routing,
                        .input = tokens,
                        .output = {nullptr, 0, tokens.type, tokens.foreign, tokens.device},
                        .counts = counts,
                        .allocate = std::move(allocate)},
                       how);
}

Event Communicator::combine(ConstBuffer rows, const Routing& routing, ConstBuffer weights,
                            Buffer tokens, const CallOptions& how) {
  detail::CommunicatorState& state = detail::Access::state(*this);
  const Arguments check(state, "combine");
  check.buffers(rows, tokens);
  check.require(is_float(rows.type), "it sums floats, not {}", name_of(rows.type));
  check_routing(check, routing, tokens, state.size());
  check.buffer(weights, "buffer of weights");
  check.require(
      weights.count == 0 || (is_float(weights.type) && weights.count == routing.choices.count),
      "the weights are {} {}, but the choices need {} floats", weights.count, name_of(weights.type),
      routing.choices.count);
  return submit_for_experts(state, check,
                            {.collective = Collective::combine,
                             .routing = routing,
                             .input = rows,
                             .output = tokens,
                             .room = check_rows(check, rows, routing),
                             .weights = weights},
                            how);
}

}  // namespace plait
