#pragma once

// What calls need whose arrays lie on a CUDA card.

#include <nanobind/nanobind.h>

#include <optional>

#include "apps/python/core/array.hpp"
#include "plait/graph.hpp"

namespace plait::python {

/// Adds an array to what is known of a call's others.
void join_card(std::optional<OnCard>& all, const std::optional<OnCard>& one);

/// What a graph or kernel is compiled with for a card, where the host's threads have no work.
CompileOptions for_card(CompileOptions options);

/// Ends a launch. Only torch is known to keep its arrays in order with the stream, and their memory
/// until that is past them. So this waits for any others. It must not have the GIL.
void end_launch(const Runtime& runtime, const OnCard& card);

/// Waits until the array at this address is ready, for a call that takes no stream. The second also
/// copies it. They must not have the GIL.
void await_card(const Runtime& runtime, const void* address, const OnCard& card);
void copy_from_card(const Runtime& runtime, const Array& array, Buffer to);

/// A new array for an output, on the card of `model` and of its library. It holds zeros if the
/// graph adds to it.
nanobind::object array_beside(nanobind::handle model, const OnCard& card, const Port& port,
                              const Shape& shape);

void bind_card(nanobind::module_& module);

}  // namespace plait::python
