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

  /// In place of those, with a workspace of the caller's.
  void lay_out(std::byte* workspace);

  [[nodiscard]] std::size_t workspace_bytes() const;
  [[nodiscard]] bool has_staged() const;
  [[nodiscard]] std::span<const std::int64_t> sizes() const { return sizes_; }
  [[nodiscard]] std::int64_t rows_of(const BoundGraph::Operand& operand) const {
    return registers_[operand.rows];
  }
  [[nodiscard]] std::size_t count_of(const BoundGraph::Operand& operand) const {
    return registers_[operand.count];
  }
  [[nodiscard]] Buffer buffer_of(const BoundGraph::Operand& operand) const;
  [[nodiscard]] OtherOperands other_operands_of(const BoundGraph::TaskStage& task) const;
  [[nodiscard]] std::span<std::byte* const> arguments_of(
      const BoundGraph::KernelStage& kernel) const {
    return std::span(arguments_).subspan(kernel.first_argument, kernel.argument_count);
  }

  /// These refuse what reaches outside its storage, and rows that the task cannot take.
  void check_inside(const BoundGraph::Operand& operand, std::uint32_t stage) const;
  void check_operands(const BoundGraph::TaskStage& task) const;

  // For the walk of a `HostProgram`.
  std::int64_t* registers() { return registers_.data(); }
  [[nodiscard]] std::byte* address_of(ir::StorageId storage) const { return addresses_[storage]; }
  [[nodiscard]] bool is_in_second_copy(ir::StorageId storage) const {
    return other_copies_[storage].is_first;
  }
  void take_other_copy(ir::StorageId storage) {
    std::swap(addresses_[storage], other_copies_[storage].address);
    other_copies_[storage].is_first = !other_copies_[storage].is_first;
  }

  /// Before the first stage, and after the last.
  std::vector<Copy> copies_in;
  std::vector<Copy> copies_out;

 private:
  struct OtherCopy {
    std::byte* address = nullptr;
    bool is_first = false;
  };

  [[nodiscard]] bool is_staged(ConstBuffer buffer) const;

  const BoundGraph& graph_;
  std::vector<std::int64_t> sizes_;
  std::vector<std::int64_t> registers_;
  std::vector<ConstBuffer> buffers_;
  std::size_t input_count_ = 0;
  MemoryPool::Block workspace_;
  // These two are by storage.
  std::vector<std::byte*> addresses_;
  std::vector<OtherCopy> other_copies_;
  std::vector<std::byte*> arguments_;
};

}  // namespace plait
