#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <vector>

#include "plait/graph.hpp"

namespace plait::kit {

/// Of a graph's names, the batch among them. One that it lacks is ignored.
using Values = std::vector<SizeValue>;

/// Those under test, which each program defines. A case that needs only one takes the first.
extern const std::vector<const char*> devices;

inline const char* device_of(int rank) { return devices[rank % devices.size()]; }

/// Seeded buffers for a graph's ports: floats within (-1, 1), and integers from 0 to 3.
class Buffers {
 public:
  explicit Buffers(const Graph& graph, const Values& values = {});
  Buffers(const Graph& graph, std::int64_t batch) : Buffers(graph, {{"batch", batch}}) {}
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;

  /// Sets the outputs back to what they held at first.
  void reset();

  Buffers& interpret(const Graph& graph);
  Buffers& run(CompiledGraph& compiled);

  /// Integers must be equal, and floats within `tolerance` of the largest one of their output.
  [[nodiscard]] testing::AssertionResult agree_with(const Buffers& expected,
                                                    double tolerance) const;

  std::vector<ConstBuffer> inputs;
  std::vector<Buffer> outputs;
  Values sizes;

 private:
  std::vector<std::string> names_;
  std::vector<std::vector<std::byte>> memory_;
};

/// One for all tests, with more threads than most test machines have cores.
const Runtime& shared_runtime();

/// Compiles the graph for each device, runs it twice with each set of values, and compares with the
/// interpreter.
testing::AssertionResult runs_right(const Graph& graph, const CompileOptions& options,
                                    double tolerance, const std::vector<Values>& runs = {{}});

}  // namespace plait::kit
