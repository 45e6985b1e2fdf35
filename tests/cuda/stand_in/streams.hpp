#pragma once

#include "tests/cuda/stand_in/engine.hpp"

namespace plait::stand_in {

/// Onto a stream of the current context, or into the graph that it captures.
void enqueue(void* handle, Step step);
bool is_capturing(void* stream);
/// The graph that the stream captures has a step that allocates or frees.
void note_memory_step(void* stream);
/// Unlike its handle, no later stream has the same.
long number_of(void* stream);
void synchronize(void* stream);
/// For the calls that a capture forbids, unless it or the thread is relaxed.
void require_no_strict_capture();

}  // namespace plait::stand_in
