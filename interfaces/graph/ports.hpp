#pragma once

#include <span>
#include <vector>

#include "interfaces/graph/conditions.hpp"
#include "plait/graph.hpp"

namespace plait {

/// A graph's inputs and outputs, and the buffers and sizes that they take. Thread-safe.
class Ports {
 public:
  /// What `check` works in. One that has served before makes it allocate nothing.
  struct Findings {
    /// In the order of `size_names`.
    std::vector<std::int64_t> sizes;
    std::vector<SizeValue> known;
    std::vector<std::int64_t> registers;
  };

  /// All shapes must be known.
  explicit Ports(const ir::Graph& graph);

  [[nodiscard]] std::vector<Port> describe(ir::Role role, std::optional<std::int64_t> batch) const;

  /// Finds the sizes that are not given from the buffers' counts. Refuses sizes and buffers that do
  /// not fit the graph.
  void check(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
             std::span<const SizeValue> given, Findings& found) const;

 private:
  struct Entry {
    Port port;
    ir::Role role;
    Size count;
    ir::Formulas::Register place;
  };

  void check_batch(std::int64_t batch) const;
  void find_sizes(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
                  Findings& found) const;
  void check_sizes(Findings& found) const;
  static void check_buffer(const Entry& entry, ConstBuffer buffer, const Findings& found);

  std::vector<std::string> names_;
  ir::Formulas formulas_;
  ir::Conditions conditions_;
  std::vector<Entry> inputs_;
  std::vector<Entry> outputs_;
  std::int64_t largest_batch_;
};

/// If `size` has one name that `known` lacks, and grows evenly with it: adds the value that comes
/// nearest to giving `wanted`, and says so. It allocates nothing if `known` has room.
bool solve(const Size& size, std::int64_t wanted, std::vector<SizeValue>& known);

}  // namespace plait
