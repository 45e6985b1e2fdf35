// A view such as `z.conj().imag` is negated only when it is read. torch's dispatcher gives an
// operator a copy of it, and copies back what the schema says was written. c10d's schemas do not
// say, so a result would be lost. Plait's staging takes such views as they are.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "apps/python/c10d/backend.hpp"

namespace plait::pytorch {
namespace {

bool is_plaits_group(const c10::IValue& argument, c10::DeviceType device) {
  if (!argument.isCustomClass() ||
      argument.type() != c10::getCustomClassType<c10::intrusive_ptr<c10d::ProcessGroup>>())
    return false;
  const auto group = argument.toCustomClass<c10d::ProcessGroup>();
  return std::ranges::count(group->getDeviceTypes(), c10::Device(device)) > 0 &&
         dynamic_cast<Backend*>(group->getBackend(device).get()) != nullptr;
}

c10::IValue with_negations_made(const c10::IValue& argument) {
  if (argument.isTensor()) return argument.toTensor().resolve_neg();
  if (!argument.isList()) return argument;
  c10::List<c10::IValue> list = argument.toList().copy();
  for (std::size_t i = 0; i < list.size(); ++i) list.set(i, with_negations_made(list.get(i)));
  return list;
}

/// Other backends get their copies.
void pass_on_negated_views(const c10::OperatorHandle& operation, c10::DispatchKeySet keys,
                           torch::jit::Stack* stack) {
  const std::span arguments = std::span(*stack).last(operation.schema().arguments().size());
  const auto goes_to_plait = [&](const c10::IValue& argument) {
    return keys.has(c10::DispatchKey::CUDA)
               ? is_plaits_group(argument, at::kCUDA)
               : keys.has(c10::DispatchKey::CPU) && is_plaits_group(argument, at::kCPU);
  };
  if (std::ranges::none_of(arguments, goes_to_plait))
    std::ranges::transform(arguments, arguments.begin(), with_negations_made);
  const c10::DispatchKeySet later(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::Negative);
  operation.redispatchBoxed(keys & later, stack);
}

// NOLINTNEXTLINE(readability-identifier-naming)
TORCH_LIBRARY_IMPL(c10d, Negative, library) {
  for (const char* name :
       {"allreduce_", "allreduce_coalesced_", "broadcast_", "reduce_", "allgather_",
        "_allgather_base_", "allgather_coalesced_", "allgather_into_tensor_coalesced_",
        "reduce_scatter_", "_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_", "gather_",
        "scatter_", "alltoall_", "alltoall_base_", "gather_into_tensor_", "send", "recv_",
        "recv_any_source_"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&pass_on_negated_views>());
}

}  // namespace
}  // namespace plait::pytorch
