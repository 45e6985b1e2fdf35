// `plait._core`.

#include <nanobind/nanobind.h>

#include "apps/python/core/card.hpp"
#include "apps/python/core/communicator.hpp"
#include "apps/python/core/errors.hpp"
#include "apps/python/core/event.hpp"
#include "apps/python/core/experts.hpp"
#include "apps/python/core/graph.hpp"
#include "apps/python/core/mistakes.hpp"
#include "apps/python/core/recording.hpp"
#include "apps/python/core/runtime.hpp"

NB_MODULE(_core, module) {
  using namespace plait::python;
  // Pending calls and daemon threads rightly hold objects until the process ends.
  nanobind::set_leak_warnings(false);
  translate_errors();
  bind_runtime(module);
  bind_card(module);
  bind_event(module);
  bind_communicator(module);
  bind_collectives(module);
  bind_experts(module);
  bind_transfers(module);
  bind_objects(module);
  bind_size(module);
  bind_tensor(module);
  bind_operators();
  bind_timeline(module);
  bind_graph(module);
  bind_graph_collectives();
  bind_indexing(module);
  bind_recording(module);
  bind_compiled_kernel(module);
  explain_mistakes(module);
}
