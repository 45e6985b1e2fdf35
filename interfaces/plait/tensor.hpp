#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "plait/attribute.hpp"
#include "plait/buffer.hpp"
#include "plait/export.hpp"
#include "plait/shape.hpp"

namespace plait {

class Graph;
class Window;
struct Indices;

namespace detail {
struct Access;
struct GraphState;
}  // namespace detail

/// Thread safety: a plain value.
struct MatmulOptions {
  bool transpose_left = false;
  bool transpose_right = false;
  /// Of the result. By default that of the operands if they are floats, and otherwise int32.
  std::optional<DataType> type = {};
  /// Writes the result in the NZ layout, for an output or another matmul.
  bool nz = false;
};

/// Thread safety: a plain value.
struct CollectiveOptions {
  /// Its communicator's key in `CompileOptions::groups`. `hccl_world_group` is the world too.
  std::string group = "world";
  /// What errors and the tuning summary call the node.
  std::string name = {};
  /// 0: never fuse. 1: fuse `sum` all-reduces by the split, and broadcasts in order. 2: fuse the
  /// nodes of one kind that share a `fusion_id`; `TaskInfo::unfused_because` tells of any left out.
  int fusion = 1;
  int fusion_id = -1;
};

/// A value in a `Graph`. Each method adds an operation to that graph, and returns its result.
///
/// Operands have one type, and their shapes broadcast as in NumPy. A number or a size takes the
/// tensor's type. A negative axis counts from the last. 16-bit floats compute in fp32, and integers
/// wrap.
///
/// Thread safety: like its graph.
class PLAIT_API Tensor {
 public:
  using OrNumber = std::variant<Tensor, double, std::int64_t, Size>;
  using Axes = std::vector<int>;
  using Rows = std::vector<std::int64_t>;

  // Declared so that a move copies, and no handle is ever empty.
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) = default;

  [[nodiscard]] Graph graph() const;
  [[nodiscard]] DataType type() const;
  /// Refuses a tensor with named sizes, for which there is `sizes`.
  [[nodiscard]] Shape shape() const { return sizes().with({}); }
  [[nodiscard]] Sizes sizes() const;
  /// How much of those counts, in a batch or in a window that is cut short.
  [[nodiscard]] Sizes valid_sizes() const;

  /// Of the last two axes; those before them broadcast. For fp32, fp16, bf16, int8, int16 and
  /// int32.
  [[nodiscard]] Tensor matmul(const Tensor& right, const MatmulOptions& options = {}) const;

  /// A float becomes an integer by truncation, saturating, and NaN becomes 0.
  [[nodiscard]] Tensor cast(DataType type) const;
  /// Rounds to the nearest, a half to even, and keeps within the type's finite range. NaN stays in
  /// a float, and becomes 0 in an integer.
  [[nodiscard]] Tensor saturating_cast(DataType type) const;
  /// `round` takes a half to the even neighbour. Integers stay as they are.
  [[nodiscard]] Tensor round() const { return map_floats("round"); }
  [[nodiscard]] Tensor floor() const { return map_floats("floor"); }
  [[nodiscard]] Tensor ceil() const { return map_floats("ceil"); }
  [[nodiscard]] Tensor clip(const std::optional<OrNumber>& least,
                            const std::optional<OrNumber>& most) const;
  [[nodiscard]] Tensor abs() const { return map("abs", {*this}); }
  [[nodiscard]] Tensor relu() const { return map("relu", {*this}); }
  [[nodiscard]] Tensor min(const OrNumber& other) const { return map("min", {*this, other}); }
  [[nodiscard]] Tensor max(const OrNumber& other) const { return map("max", {*this, other}); }

  // These, and division, take floats.
  [[nodiscard]] Tensor exp() const { return map("exp", {*this}); }
  [[nodiscard]] Tensor log() const { return map("log", {*this}); }
  [[nodiscard]] Tensor sqrt() const { return map("sqrt", {*this}); }
  [[nodiscard]] Tensor rsqrt() const { return map("rsqrt", {*this}); }
  [[nodiscard]] Tensor tanh() const { return map("tanh", {*this}); }
  [[nodiscard]] Tensor sin() const { return map("sin", {*this}); }
  [[nodiscard]] Tensor cos() const { return map("cos", {*this}); }
  [[nodiscard]] Tensor erf() const { return map("erf", {*this}); }
  [[nodiscard]] Tensor sigmoid() const { return map("sigmoid", {*this}); }
  [[nodiscard]] Tensor gelu() const { return map("gelu", {*this}); }
  [[nodiscard]] Tensor silu() const { return map("silu", {*this}); }
  [[nodiscard]] Tensor pow(const OrNumber& exponent) const { return map("pow", {*this, exponent}); }
  /// +0 where this is 0, whatever `y` is; elsewhere x / y, and x * log(y).
  [[nodiscard]] Tensor xdivy(const OrNumber& y) const { return map("xdivy", {*this, y}); }
  [[nodiscard]] Tensor xlogy(const OrNumber& y) const { return map("xlogy", {*this, y}); }

  // These give a uint8 of 0 or 1.
  [[nodiscard]] Tensor equal(const OrNumber& other) const { return map("equal", {*this, other}); }
  [[nodiscard]] Tensor not_equal(const OrNumber& other) const {
    return map("not_equal", {*this, other});
  }
  [[nodiscard]] Tensor less(const OrNumber& other) const { return map("less", {*this, other}); }
  [[nodiscard]] Tensor less_equal(const OrNumber& other) const {
    return map("less_equal", {*this, other});
  }
  [[nodiscard]] Tensor greater(const OrNumber& other) const {
    return map("greater", {*this, other});
  }
  [[nodiscard]] Tensor greater_equal(const OrNumber& other) const {
    return map("greater_equal", {*this, other});
  }
  /// `yes` where this uint8 is not 0, and elsewhere `no`. Two numbers give fp32.
  [[nodiscard]] Tensor where(const OrNumber& yes, const OrNumber& no) const {
    return map("where", {*this, yes, no});
  }

  /// No axes means all of them. `mean` takes floats. A `sum` of comparisons counts in int64.
  [[nodiscard]] Tensor sum(const Axes& axes = {}, bool keep_axes = false) const;
  [[nodiscard]] Tensor mean(const Axes& axes = {}, bool keep_axes = false) const;
  [[nodiscard]] Tensor amax(const Axes& axes = {}, bool keep_axes = false) const;
  [[nodiscard]] Tensor amin(const Axes& axes = {}, bool keep_axes = false) const;
  /// The int64 index of the first largest or smallest element, or of the first NaN. With no axis,
  /// it counts all valid elements in row-major order. A run with no element to choose throws.
  [[nodiscard]] Tensor argmax(std::optional<int> axis = {}, bool keep_axes = false) const;
  [[nodiscard]] Tensor argmin(std::optional<int> axis = {}, bool keep_axes = false) const;
  /// The `k` largest or smallest elements, in order, and their int64 indices. Equal ones come by
  /// rising index, and NaN is the largest. A run with fewer than `k` throws.
  [[nodiscard]] std::pair<Tensor, Tensor> topk(const Size& k, int axis = -1,
                                               bool largest = true) const;
  [[nodiscard]] Tensor softmax(int axis = -1) const;
  [[nodiscard]] Tensor cumsum(int axis = -1) const;
  /// Along the last axis.
  [[nodiscard]] Tensor layer_norm(const Tensor& weight, const Tensor& bias,
                                  double epsilon = 1e-5) const;
  [[nodiscard]] Tensor rms_norm(const Tensor& weight, double epsilon = 1e-6) const;

  /// The values in the window of this shape at this offset, as they are now.
  [[nodiscard]] Tensor view(const Sizes& shape, const Sizes& offset) const;
  /// One extent may be -1, for what is left.
  [[nodiscard]] Tensor reshape(const Sizes& shape) const;
  /// Broadcasts to this shape, in which -1 keeps an extent. Nothing is stored for it.
  [[nodiscard]] Tensor expand(const Sizes& shape) const;
  /// Axis i of the result is axis `order[i]` of this. No order swaps the last two.
  [[nodiscard]] Tensor transpose(const Axes& order = {}) const;
  /// Zeros above or below a diagonal of the last two axes. The main one is 0, and the next above 1.
  [[nodiscard]] Tensor tril(const Size& k = 0) const { return call("tril", {}, {{"k", k}})[0]; }
  [[nodiscard]] Tensor triu(const Size& k = 0) const { return call("triu", {}, {{"k", k}})[0]; }
  /// With so many of `value` before and after the valid part of each axis.
  [[nodiscard]] Tensor pad(const Sizes& before, const Sizes& after,
                           const OrNumber& value = 0) const;

  // Indices are int32 or int64. A run with one that is negative or past the valid part throws.
  /// The rows that `indices` name.
  [[nodiscard]] Tensor gather(const Tensor& indices) const { return take(indices, 0); }
  /// The axes of `indices` take the place of `axis`. With none, this counts as one long row.
  [[nodiscard]] Tensor take(const Tensor& indices, std::optional<int> axis = {}) const;
  /// An element for each index. `indices` has as many axes, and on the others the two broadcast.
  [[nodiscard]] Tensor take_along_axis(const Tensor& indices, int axis = -1) const;
  /// The same, but the result has the shape of `indices`, which may be shorter on any axis. With
  /// another number of axes, it is `take`.
  [[nodiscard]] Tensor gather(int axis, const Tensor& indices) const;
  /// A copy, with `values` where such a `gather` would read. Of equal indices the last wins, and
  /// `scatter_add` adds them in order.
  [[nodiscard]] Tensor scatter(int axis, const Tensor& indices, const OrNumber& values) const;
  [[nodiscard]] Tensor scatter_add(int axis, const Tensor& indices, const OrNumber& values) const;

  /// As in NumPy: `x[{i, Slice{a, a + 64}}]`. In a graph it gives the values as they are now. In a
  /// kernel it gives a view, unless it is one element or has a tensor of indices.
  Window operator[](const Indices& indices) const;
  /// In place: `x[indices] = value`. The value is cast and broadcast.
  void set(const Indices& indices, const OrNumber& value) const;
  /// A copy of a window at its full bound, with this value in the margin.
  [[nodiscard]] Tensor padded(const OrNumber& value) const;
  /// In a kernel: this tensor's one element, as a run-time integer.
  [[nodiscard]] Size integer() const;

  /// In place: overwrites this tensor's window at `offset`. Operations that are added later see the
  /// new contents, and earlier results stay as they were. An input, a constant or a view is
  /// refused.
  void write(const Tensor& value, const Sizes& offset) const;

  /// Calls one of the graph's `operators()`, with this tensor first.
  // NOLINTNEXTLINE(modernize-use-nodiscard): an operator may only write in place.
  std::vector<Tensor> call(const std::string& name, const std::vector<Tensor>& others = {},
                           const Attributes& attributes = {}) const;

  // Collectives, as those of a `Communicator`. Every rank of the group adds the same ones in the
  // same order. A rank's block is a run of rows of the first axis, and `ranks` is the group's size.
  [[nodiscard]] Tensor all_reduce(Op op = Op::sum, const CollectiveOptions& options = {}) const;
  /// The other ranks get their own tensor back.
  [[nodiscard]] Tensor reduce(Op op, int root, const CollectiveOptions& options = {}) const;
  [[nodiscard]] Tensor broadcast(int root, const CollectiveOptions& options = {}) const;
  [[nodiscard]] Tensor all_gather(int ranks, const CollectiveOptions& options = {}) const;
  [[nodiscard]] Tensor reduce_scatter(int ranks, Op op = Op::sum,
                                      const CollectiveOptions& options = {}) const;
  [[nodiscard]] Tensor all_to_all(const CollectiveOptions& options = {}) const;
  /// With the rows that go to each rank, and that come from each.
  [[nodiscard]] Tensor all_to_all_v(const Rows& sent, const Rows& received,
                                    const CollectiveOptions& options = {}) const;
  /// `rows[s * ranks + r]` go from rank s to rank r, and this is rank `rank`.
  [[nodiscard]] Tensor all_to_all_vc(const Rows& rows, int rank,
                                     const CollectiveOptions& options = {}) const;

  /// Sends these tokens, [n, width], to the experts in `choices`, [n, k]. Gives `room` rows, of
  /// which those beyond the last expert's are zeros, and the counts of this rank's experts.
  [[nodiscard]] std::pair<Tensor, Tensor> dispatch(const Tensor& choices, int experts, int ranks,
                                                   const Size& room,
                                                   const CollectiveOptions& options = {}) const;
  /// Sends such rows back, and gives each token's weighted sum.
  [[nodiscard]] Tensor combine(const Tensor& choices, const std::optional<Tensor>& weights,
                               int experts, const CollectiveOptions& options = {}) const;

  friend Tensor operator-(const Tensor& x) { return map("neg", {x}); }
  friend Tensor operator+(const OrNumber& x, const OrNumber& y) { return map("add", {x, y}); }
  friend Tensor operator-(const OrNumber& x, const OrNumber& y) { return map("sub", {x, y}); }
  friend Tensor operator*(const OrNumber& x, const OrNumber& y) { return map("mul", {x, y}); }
  friend Tensor operator/(const OrNumber& x, const OrNumber& y) { return map("div", {x, y}); }
  friend Tensor power(const OrNumber& x, const OrNumber& y) { return map("pow", {x, y}); }
  /// These round the quotient down, as Python does. An integer divisor of 0 gives 0.
  friend Tensor floor_divide(const OrNumber& x, const OrNumber& y) {
    return map("floor_divide", {x, y});
  }
  friend Tensor operator%(const OrNumber& x, const OrNumber& y) { return map("remainder", {x, y}); }

  // These take integers. `~` of a comparison's result is its opposite. A shift by a negative count,
  // or by the type's width or more, shifts every bit out.
  [[nodiscard]] Tensor operator~() const;
  friend Tensor operator&(const OrNumber& x, const OrNumber& y) {
    return map("bitwise_and", {x, y});
  }
  friend Tensor operator|(const OrNumber& x, const OrNumber& y) {
    return map("bitwise_or", {x, y});
  }
  friend Tensor operator^(const OrNumber& x, const OrNumber& y) {
    return map("bitwise_xor", {x, y});
  }
  friend Tensor operator<<(const OrNumber& x, const OrNumber& y) {
    return map("left_shift", {x, y});
  }
  friend Tensor operator>>(const OrNumber& x, const OrNumber& y) {
    return map("right_shift", {x, y});
  }

 private:
  friend struct detail::Access;
  friend class Window;
  [[nodiscard]] OrNumber like_this(const OrNumber& value) const;
  Tensor(std::shared_ptr<detail::GraphState> graph, std::uint32_t index)
      : graph_(std::move(graph)), index_(index) {}
  static Tensor map(const char* function, std::initializer_list<OrNumber> operands);
  [[nodiscard]] Tensor map_floats(const char* function) const;
  /// A number becomes a scalar of this tensor's type.
  [[nodiscard]] Tensor operand(const OrNumber& given) const;

  std::shared_ptr<detail::GraphState> graph_;
  std::uint32_t index_;
};

}  // namespace plait
