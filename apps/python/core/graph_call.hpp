#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "apps/python/core/array.hpp"
#include "plait/graph.hpp"

namespace plait::python {

/// Matches the arguments of a Python call with a graph's ports. It needs the GIL.
class GraphCall {
 public:
  struct Arguments {
    std::vector<ConstBuffer> inputs;
    std::vector<Buffer> outputs;
    std::vector<SizeValue> sizes;
    /// If any buffer is on a card.
    std::optional<OnCard> card;
  };
  using Run = std::function<void(const Arguments&)>;

  explicit GraphCall(const Graph& graph);

  [[nodiscard]] const std::vector<std::string>& size_names() const { return size_names_; }

  /// Calls `run` without the GIL. The keyword `out` has arrays for outputs, and the others are
  /// made. Other keywords name inputs, states and sizes. Returns the only output that is no state,
  /// or else a tuple.
  nanobind::object operator()(const nanobind::args& arrays, const nanobind::kwargs& keywords,
                              const Run& run);

  /// The same on bare memory, for a caller that vouches for it: an address for each input, and then
  /// for each output, and a value for each of `size_names`. Borrowing a torch tensor would take
  /// longer than a small graph runs. With a stream, they are torch's on a card.
  void at(std::span<const std::uintptr_t> addresses, std::span<const std::int64_t> values,
          std::optional<CudaStream> stream, const Run& run);

 private:
  void find_missing_sizes(std::span<const Port> ports, std::span<const std::optional<Array>> arrays,
                          std::vector<SizeValue>& sizes) const;

  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<std::string> size_names_;
  // A decoding step brings dozens of states, so what can be is worked out once.
  /// As in `the input "x"`.
  std::vector<std::string> input_titles_;
  std::vector<std::string> output_titles_;
  /// Their places among the outputs.
  std::unordered_map<std::string, std::size_t> states_;
};

}  // namespace plait::python
