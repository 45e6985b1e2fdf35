#pragma once

#include <functional>

#include "interfaces/graph/graph.hpp"

namespace plait::ir {

/// Appends operations and kernels to a graph. Inside a kernel, new tensors are in a core's buffers,
/// or are pieces.
class Builder {
 public:
  /// What it appends takes the wishes, label and line of `model`, and its place in or outside a
  /// kernel.
  explicit Builder(Graph& graph, const Operation& model = {}, bool is_for_host = false)
      : graph_(graph),
        model_{.wishes = model.wishes,
               .in_kernel = model.in_kernel,
               .on_pieces = model.on_pieces,
               .label = model.label,
               .line = model.line},
        first_(graph.operations.size()),
        first_storage_(graph.storages.size()),
        is_for_host_(is_for_host) {}

  [[nodiscard]] Graph& graph() const { return graph_; }
  [[nodiscard]] bool is_in_kernel() const { return model_.in_kernel; }
  /// Whether an operator is lowered for a CPU, whose tiles need not fit a chip's buffers.
  [[nodiscard]] bool is_for_host() const { return is_for_host_; }
  [[nodiscard]] Form form(TensorId x) const { return graph_.form_of(x); }

  /// With the outputs that it has.
  void append(Operation operation);
  /// With a new output; `declared` is as for `infer`.
  TensorId add(Operation operation, const std::optional<Form>& declared = {});
  /// Makes `value` the contents of `result`, with no copy if the last operation has just made it.
  /// It is cast and reshaped to fit.
  void give(TensorId result, TensorId value);
  /// Has runs refuse sizes that make this negative; in a kernel, once they get here.
  void require(const Size& at_least_zero, std::string text);

  TensorId map(Elementwise function, std::vector<TensorId> inputs);
  TensorId cast(TensorId x, DataType type);
  /// As fp32, if it is a 16-bit float.
  TensorId wide(TensorId x);
  TensorId reshape(TensorId x, const Sizes& shape);
  /// The folded axes are kept.
  TensorId fold(Elementwise function, TensorId x, Shape axes);
  /// The same, over the valid elements.
  TensorId mean(TensorId x, const Shape& axes);
  /// Scalars of the type of `like`.
  TensorId number(TensorId like, double value);
  TensorId size(TensorId like, const Size& value);

  // Each calls its body once, with the indices. In a kernel's body, a kernel becomes a `parallel`.
  void kernel(const Sizes& grid, const std::function<void(const Sizes&)>& body);
  void loop(const Size& trips, const std::function<void(const Size&)>& body);
  void when(const Size& above_zero, const std::function<void()>& body);
  /// The integer at this index, as the kernel finds it.
  Size element(TensorId x, const Sizes& index);

  /// It ends at the tensor's end, as a NumPy slice does; but an extent of 1 is an index, which must
  /// lie inside. It is no copy.
  TensorId window(TensorId x, const Sizes& offset, const Sizes& shape);
  /// A tile that nothing has written yet, and one of zeros.
  TensorId tile(const Form& form) { return graph_.add_tensor(form, Space::tile); }
  TensorId zeros(const Form& form);
  /// Room outside a core's buffers, for what one kernel that it appends leaves to the next.
  TensorId intermediate(const Form& form) {
    return graph_.add_tensor(form, model_.in_kernel ? Space::piece : Space::ddr);
  }
  /// Copies into a new tile, and out of one. `store` casts to the destination's type.
  TensorId load(TensorId x);
  void store(TensorId destination, TensorId value, bool adds_atomically = false);

 private:
  void scope(Kind kind, const Sizes& sizes, const std::function<void(const Sizes&)>& body);

  Graph& graph_;
  Operation model_;
  std::size_t first_;
  std::size_t first_storage_;
  bool is_for_host_;
};

}  // namespace plait::ir
