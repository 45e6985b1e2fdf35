#pragma once

#include "components/dispatcher/graph/bound_graph.hpp"

namespace plait {

/// Where everything lies in one run of a graph. A buffer of the host's is *staged* in the workspace
/// if the device cannot address it.
class RunMemory {
 public:
  struct Copy {
    void* to;
    const void* from;
    std::size_t bytes;
  };

  explicit RunMemory(const BoundGraph& graph);

  /// Notes the buffers and sizes. Refuses a buffer of another device.
  void bind(std::span<const std::int64_t> sizes, std::span<const ConstBuffer> inputs,
            std::span<const Buffer> outputs);
  /// Between these two it holds a workspace, and has addresses.
  void acquire();
  void release() noexcept { graph_.setting.workspaces->give_back(workspace_); }

  [[nodiscard]] std::span<const std::int64_t> sizes() const { return sizes_; }
  [[nodiscard]] std::int64_t rows_of(const BoundGraph::TaskOperand& operand) const {
    return registers_[operand.rows];
  }
  [[nodiscard]] std::size_t count_of(const BoundGraph::TaskOperand& operand) const {
    return registers_[operand.count];
  }
  [[nodiscard]] Buffer buffer_of(const BoundGraph::TaskOperand& operand) const;
  [[nodiscard]] std::span<std::byte* const> arguments_of(
      const BoundGraph::KernelStage& kernel) const {
    return std::span(arguments_).subspan(kernel.first_argument, kernel.argument_count);
  }

  /// Before the first stage, and after the last.
  std::vector<Copy> copies_in;
  std::vector<Copy> copies_out;

 private:
  const BoundGraph& graph_;
  std::vector<std::int64_t> sizes_;
  std::vector<std::int64_t> registers_;
  std::vector<ConstBuffer> buffers_;
  std::size_t input_count_ = 0;
  MemoryPool::Block workspace_;
  std::vector<std::byte*> addresses_;  // By storage.
  std::vector<std::byte*> arguments_;
};

}  // namespace plait
