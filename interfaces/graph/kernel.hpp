#pragma once

#include <memory>
#include <span>

#include "interfaces/graph/graph.hpp"

namespace plait::ir {

/// What a device compiles: one kernel of a graph that passes `check`.
struct Kernel {
  /// `operations` are the graph's own, from one possible cut to the next. If they are no kernel
  /// yet, they are the body of one with a single point.
  Kernel(std::shared_ptr<const Graph> of, std::span<const Operation> operations,
         std::shared_ptr<const std::vector<std::string>> names);

  std::shared_ptr<const Graph> graph;
  /// A launch brings their values in this order.
  std::shared_ptr<const std::vector<std::string>> size_names;
  /// The indices and elements from outside it that it uses, ascending. A launch brings their values
  /// after those of the names.
  std::vector<std::uint32_t> outer_variables;
  Sizes grid;
  /// That of the grid's first index; the others follow.
  std::uint32_t variable = 0;
  /// A `kernel` in it means what a `parallel` does.
  std::span<const Operation> body;
  /// The storages in DDR that it uses, ascending. A launch brings a buffer for each.
  std::vector<StorageId> arguments;
  /// Whether its points must run one after the other, so that its atomic adds have a fixed order.
  bool is_ordered = false;
  /// As in `CompileOptions`.
  bool allows_tf32 = false;
};

/// The graph's operations, cut into kernels, tasks, and single ones that are `is_on_host`.
std::vector<std::span<const Operation>> stages_of(const Graph& graph);
bool is_one_kernel(std::span<const Operation> stage);

/// The error for a window that a kernel finds outside its storage, the same on all devices.
[[noreturn]] void refuse_window(const Graph& graph, const Operation& operation, TensorId tensor,
                                const Shape& offset, const Shape& extents, const Shape& whole);
[[noreturn]] void refuse_beyond_batch(const Graph& graph, const Operation& operation,
                                      TensorId tensor);
/// For a `check` whose sizes have these values.
[[noreturn]] void refuse_check(const Operation& check, std::int64_t index, std::int64_t extent);

/// An index outside an axis of an operation's first input, or a count of elements that it lacks.
struct Overreach {
  std::int64_t wanted = 0;
  std::int64_t axis = 0;
  std::int64_t extent = 0;
  bool is_count = false;
};
[[noreturn]] void refuse_overreach(const Graph& graph, const Operation& operation,
                                   const Overreach& cause);

/// As in `the input "x"` or `s3`; and as in `add (model.py:12)`.
std::string describe_storage(const Graph& graph, StorageId storage);
std::string describe_origin(const Operation& operation);

}  // namespace plait::ir
