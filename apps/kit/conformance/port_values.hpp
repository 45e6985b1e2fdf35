#pragma once

#include <string_view>
#include <vector>

#include "plait/graph.hpp"

namespace plait::kit {

/// Seeded buffers for a graph's ports: floats from -1 to 1, and integers from 0 to 3.
class PortValues {
 public:
  explicit PortValues(const Graph& graph, std::span<const SizeValue> sizes = {});
  PortValues(const PortValues&) = delete;
  PortValues& operator=(const PortValues&) = delete;

  /// Outputs may differ by a few roundings of their type.
  void require_near(const PortValues& wanted, std::string_view graph) const;

  std::vector<ConstBuffer> inputs;
  std::vector<Buffer> outputs;

 private:
  std::vector<std::vector<std::byte>> memory_;
};

/// One compilation must serve odd sizes, sizes of 1, and each of 0.
void require_runs_as_interpreted(const Runtime& runtime, const Graph& graph,
                                 const CompileOptions& how, std::string_view title);

}  // namespace plait::kit
