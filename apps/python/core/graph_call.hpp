#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "plait/graph.hpp"

namespace plait::python {

/// Matches the arguments of a Python call with a graph's ports. It needs the GIL.
class GraphCall {
 public:
  using Run = std::function<void(std::span<const ConstBuffer>, std::span<const Buffer>)>;

  /// The graph must not change while this lives.
  explicit GraphCall(const Graph& graph) : graph_(graph), inputs_(graph.inputs()) {}

  /// Calls `run` without the GIL. The keyword `out` has arrays for outputs, and the others are
  /// made. Returns the only output, or else a tuple.
  nanobind::object operator()(const nanobind::args& arrays, const nanobind::kwargs& keywords,
                              const Run& run);

  /// The same on bare memory, for a caller that vouches for it: an address for each input, and then
  /// for each output. Borrowing a torch tensor would take longer than a small graph runs.
  void at(std::span<const std::uintptr_t> addresses, const Run& run);

 private:
  const std::vector<Port>& outputs_at(std::optional<std::int64_t> batch);

  Graph graph_;
  std::vector<Port> inputs_;
  /// By batch, since finding them walks the whole graph.
  std::map<std::optional<std::int64_t>, std::vector<Port>> outputs_;
};

}  // namespace plait::python
