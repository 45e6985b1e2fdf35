#pragma once

#include <span>
#include <vector>

#include "interfaces/graph/graph.hpp"
#include "plait/graph.hpp"

namespace plait {

/// A graph's inputs and outputs, and the buffers that they take.
class Ports {
 public:
  /// All shapes must be known. The graph must outlive this.
  explicit Ports(const ir::Graph& graph);

  [[nodiscard]] std::vector<Port> describe(ir::Role role, std::optional<std::int64_t> batch) const;

  /// Refuses buffers that do not fit, and returns their batch. It allocates nothing if they do.
  std::int64_t check(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs) const;

 private:
  struct Entry {
    const ir::Storage* storage;
    Shape shape;
    bool accumulates;

    [[nodiscard]] std::int64_t rows_at(std::int64_t batch) const {
      return storage->rows->at(batch, shape[0]);
    }
    [[nodiscard]] std::int64_t row_elements() const {
      return ir::volume_of(std::span(shape).subspan(1));
    }
  };

  void check_batch(std::int64_t batch) const;
  static void check_buffer(const Entry& port, ConstBuffer buffer, std::int64_t batch);

  std::vector<Entry> inputs_;
  std::vector<Entry> outputs_;
  std::int64_t largest_batch_;
};

}  // namespace plait
