#pragma once

// The graph that passes work on, from tensor operations down to kernels.
//
// Operations take effect in the order of their list. Each reads and writes *tensors*, which are
// windows on *storages*. What nothing has written is undefined, but for the inputs, the constants
// and the earlier contents of the outputs.
//
// A *kernel* is the stretch of the list from a `kernel` to its `end`. That *body* runs once for
// each point of a grid, in any order. Loops and branches nest in it the same way. Their indices are
// variables, of which offsets and valid shapes are made. A storage in a core's buffer belongs to
// one point, and carries its value from one trip of a loop to the next.
//
// A user's kernel works on *pieces*: tensors of any size, which the passes fuse and cut into tiles
// as they do a graph's.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interfaces/graph/collective_node.hpp"
#include "interfaces/graph/constant_bytes.hpp"
#include "interfaces/graph/elementwise.hpp"
#include "interfaces/graph/shape.hpp"

namespace plait::ir {

using StorageId = std::uint32_t;
using TensorId = std::uint32_t;

struct Invocation;

inline constexpr std::size_t most_operations = 4'000'000;
/// Of a kernel, its loops and its branches.
inline constexpr std::size_t most_nesting = 32;

/// The size by which batched inputs are cut short.
inline constexpr const char* batch_name = "batch";

/// All but `ddr` belong to one core. `tile` is one of its buffers that is yet to be chosen. `piece`
/// is its own part of the main memory; what lies there lasts for one trip of the innermost scope
/// around all its uses.
enum class Space : std::uint8_t { ddr, ub, l1, l0a, l0b, l0c, tile, piece };
inline constexpr std::array<std::string_view, 8> space_names{"ddr", "ub",  "l1",   "l0a",
                                                             "l0b", "l0c", "tile", "piece"};

constexpr bool is_in_core(Space space) { return space != Space::ddr && space != Space::piece; }

enum class Role : std::uint8_t { internal, input, output, constant };
inline constexpr std::array<std::string_view, 4> role_names{"internal", "input", "output",
                                                            "constant"};

/// Where in another storage's memory a storage lies, in elements. That one is no alias itself.
struct Alias {
  StorageId root = 0;
  Size offset;
  Sizes strides;
  /// Its offset may use variables, and only what is valid of it need lie in the root. Each use is
  /// checked in the run, and not ahead of it.
  bool is_window = false;

  friend bool operator==(const Alias&, const Alias&) = default;
};

struct Storage {
  DataType type = DataType::fp32;
  Sizes shape;
  Space space = Space::ddr;
  Role role = Role::internal;
  /// Of an input or output.
  std::string name = {};
  /// How much of the first axis the buffer of a batched input or output has.
  std::optional<Size> rows = {};
  /// The last two axes are in the blocked layout of `nz_offset`.
  bool nz = false;
  /// The type and shape, and those of its tensors, are left to shape inference.
  bool unknown = false;
  /// An output that the graph reads and writes in place, and that keeps the rest of its contents.
  bool is_state = false;
  std::optional<Alias> alias = {};
  /// A constant's elements.
  std::shared_ptr<const ConstantBytes> data = {};
  /// Storages with the same slot take turns in one piece of memory; -1 has its own.
  std::int32_t slot = -1;
};

struct Tensor {
  StorageId storage = 0;
  Sizes shape;
  Sizes offset;
  /// An extent for each axis, which is kept within 0 and the shape; or none, if all is valid.
  /// Operations neither read nor write beyond it.
  Sizes valid = {};
};

/// What devices and passes know by heart. All else is an `Operator`, which is made of these.
enum class Kind : std::uint8_t {
  map,     ///< An elementwise `function`.
  reduce,  ///< Folds `axes` with `function`: add, min or max.
  matmul,  ///< Batched, of any size.
  reshape,
  transpose,  ///< `axes` is the order.
  expand,     ///< Broadcasts to the output's shape.
  gather,     ///< A matrix, and the indices of its rows.
  zero,
  iota,      ///< Element j of each row is `sizes[0] + j * sizes[1]`.
  view,      ///< Copies the input's window at `offset`. Like all copies it may convert the type.
  assemble,  ///< Copies the input into the output's window at `offset`.
  copy_in,   ///< A view from DDR into a core's buffer.
  copy_out,  ///< An assemble from there into DDR.
  to_l0,     ///< Copies a matmul's operand, `transposed[0]` or not, into L0A or L0B.
  multiply,  ///< One tile's matmul.
  multiply_add,  ///< The same, added to the output. With `sizes`, it overwrites until `sizes[0] >
                 ///< 0`.
  reduce_acc,    ///< The sum of its inputs.
  atomic_rmw,  ///< Combines its input into the output at `offset`. Its input's writers are summed.
  // These four work along `axes[0]`, on operands in any space; along_axis.hpp defines them.
  running_sum,
  top_indices,  ///< Of the largest elements if `sizes[0]` is not 0, or else the smallest, in order.
  gather_along,   ///< A table, and an index for each element of the output.
  scatter_along,  ///< Copies a tensor, and at indices puts values, or adds them if `sizes[0]` is
                  ///< not 0.
  collective,     ///< What its `CollectiveNode` says.
  call,           ///< What its `Invocation` says.
  // These have no output. `variable` numbers the indices or the element that they bring.
  kernel,    ///< `sizes` is the grid.
  loop,      ///< `sizes[0]` trips, in order.
  parallel,  ///< A grid within a body. As in a kernel, no point touches what another writes.
  when,      ///< Its body runs if `sizes[0] > 0`.
  end,
  element,  ///< Reads the one integer of its input.
  check,    ///< Fails the run unless `0 <= sizes[0] < sizes[1]`; see `refuse_check`.
};
inline constexpr std::array<std::string_view, 31> kind_names{
    "map",         "reduce",      "matmul",       "reshape",       "transpose",  "expand",
    "gather",      "zero",        "iota",         "view",          "assemble",   "copy_in",
    "copy_out",    "to_l0",       "multiply",     "multiply_add",  "reduce_acc", "atomic_rmw",
    "running_sum", "top_indices", "gather_along", "scatter_along", "collective", "call",
    "kernel",      "loop",        "parallel",     "when",          "end",        "element",
    "check"};

/// The user's wishes. Empty leaves the choice to the tiling service.
struct TileWishes {
  Shape cube;
  Shape vector;
  std::optional<bool> split_k;

  friend bool operator==(const TileWishes&, const TileWishes&) = default;
};

struct Operation {
  Kind kind = Kind::map;
  std::vector<TensorId> inputs = {};
  /// One; but a call may have several, a dispatch has two, and the kinds from `kernel` on none.
  std::vector<TensorId> outputs = {};
  Elementwise function = Elementwise::cast;
  /// None counts as zeros.
  std::optional<Sizes> offset = {};
  Sizes sizes = {};
  std::uint32_t variable = 0;
  Shape axes = {};
  bool keep_axes = false;
  /// Of a matmul's operands.
  std::array<bool, 2> transposed = {};
  /// An assemble or copy-out adds to what is there.
  bool atomic = false;
  /// Of a multiply, those in the NZ layout: left 1, right 2, result 4.
  std::uint8_t nz_mask = 0;
  /// Of a copy that moves a matmul's operand; and of a copy-out, the result's rows and columns.
  std::optional<bool> is_nz = {};
  Size outer = 0;
  Size inner = 0;
  TileWishes wishes = {};
  /// Neighbours in the list with the same number, unless it is -1, become one kernel.
  std::int32_t group = -1;
  /// Whether it is part of a kernel. `mark_kernels` sets it after each pass.
  bool in_kernel = false;
  /// It is of a user's kernel, and is yet to be cut into tiles.
  bool on_pieces = false;
  /// For traces and errors: the user's name for this work, and the file and line that asked for it.
  std::string label = {};
  std::string line = {};
  /// Of a check. With one of `axes`, it names the tensor that is indexed; otherwise the fault.
  std::string text = {};
  /// Each for the kind of its name, and no other.
  std::shared_ptr<const CollectiveNode> collective = {};
  std::shared_ptr<const Invocation> call = {};

  [[nodiscard]] TensorId output() const { return outputs[0]; }
  [[nodiscard]] bool is_collective() const { return kind == Kind::collective; }
  /// Whether an `end` belongs to it.
  [[nodiscard]] bool opens() const {
    return kind == Kind::kernel || kind == Kind::loop || kind == Kind::parallel ||
           kind == Kind::when;
  }
  [[nodiscard]] bool is_control() const {
    return opens() || kind == Kind::end || kind == Kind::element || kind == Kind::check;
  }
  [[nodiscard]] bool is_on_tiles() const { return in_kernel && !on_pieces; }
  /// Whether its operands may be cut short in different ways. What is valid in all of them counts.
  [[nodiscard]] bool is_ragged() const { return in_kernel || on_pieces; }
  /// How many variables it brings.
  [[nodiscard]] std::size_t variables() const {
    if (kind == Kind::element) return 1;
    return opens() && kind != Kind::when ? sizes.size() : 0;
  }
  /// Whether its result has its input's elements, in another arrangement.
  [[nodiscard]] bool rearranges() const {
    return kind == Kind::reshape || kind == Kind::transpose || kind == Kind::expand;
  }
  [[nodiscard]] bool is_along_axis() const {
    return kind >= Kind::running_sum && kind <= Kind::scatter_along;
  }
  [[nodiscard]] bool views() const { return kind == Kind::view || kind == Kind::copy_in; }
  [[nodiscard]] bool assembles() const { return kind == Kind::assemble || kind == Kind::copy_out; }
  [[nodiscard]] bool multiplies() const {
    return kind == Kind::multiply || kind == Kind::multiply_add;
  }
  /// Whether its order among others of its like does not matter.
  [[nodiscard]] bool adds_atomically() const { return atomic || kind == Kind::atomic_rmw; }
  [[nodiscard]] bool reads_output() const {
    return adds_atomically() || (kind == Kind::multiply_add && sizes.empty());
  }

  friend bool operator==(const Operation&, const Operation&) = default;
};

/// What an operation's result is like.
struct Form {
  DataType type = DataType::fp32;
  Sizes shape = {};
  Sizes valid = {};

  /// The valid extent as it is written, and as it is kept within the axis.
  [[nodiscard]] const Size& extent(std::size_t axis) const {
    return valid.empty() ? shape[axis] : valid[axis];
  }
  [[nodiscard]] Size count(std::size_t axis) const {
    return is_full(axis) ? shape[axis] : clamp(valid[axis], 0, shape[axis]);
  }
  [[nodiscard]] bool is_full(std::size_t axis) const {
    return valid.empty() || at_least(valid[axis], shape[axis]);
  }
  /// That of a window.
  [[nodiscard]] Form part(const Box& box) const;
  /// Gives it a valid shape in full, to be edited.
  Form& spell_out();
  /// Drops a valid shape that says nothing.
  Form& simplify();

  friend bool operator==(const Form&, const Form&) = default;
};

/// Its valid elements.
Size count_of(const Form& form);

/// What a run's sizes must meet.
struct Condition {
  Size at_least_zero;
  /// As in `a window of 4 at offset (0) must lie within [n]`.
  std::string text;
};

struct Graph {
  std::vector<Storage> storages;
  std::vector<Tensor> tensors;
  std::vector<Operation> operations;
  /// Those that no operation in the list implies any more.
  std::vector<Condition> conditions = {};
  /// No variable has this number yet, or a higher one.
  std::uint32_t variables = 0;

  [[nodiscard]] const Storage& storage_of(TensorId tensor) const {
    return storages[tensors[tensor].storage];
  }
  Storage& storage_of(TensorId tensor) { return storages[tensors[tensor].storage]; }
  /// The storage that owns the tensor's memory.
  [[nodiscard]] StorageId root_of(TensorId tensor) const;
  [[nodiscard]] Space space_of(TensorId tensor) const { return storage_of(tensor).space; }
  [[nodiscard]] DataType type_of(TensorId tensor) const { return storage_of(tensor).type; }
  [[nodiscard]] Form form_of(TensorId tensor) const;
  [[nodiscard]] bool is_whole(TensorId tensor) const {
    return tensors[tensor].shape == storage_of(tensor).shape &&
           std::ranges::count(tensors[tensor].offset, Size()) == std::ssize(tensors[tensor].offset);
  }

  /// All of a new storage.
  TensorId add_tensor(const Form& form, Space space = Space::ddr);
  /// A window on the same storage; `box` counts from the tensor's start.
  TensorId add_window(TensorId of, const Box& box);
  TensorId add_constant(const Form& form, std::vector<std::byte> data);
  TensorId add_shared_constant(const Form& form, std::shared_ptr<const ConstantBytes> data);
  /// A constant whose elements are all `value`.
  TensorId add_filled(const Form& form, Number value);

  /// The inputs or outputs, in the order in which runs take them.
  [[nodiscard]] std::vector<StorageId> ports(Role role) const;
  /// 0 if no input is batched.
  [[nodiscard]] std::int64_t largest_batch() const;
  /// Sorted. A run gives their values in this order.
  [[nodiscard]] std::vector<std::string> size_names() const;
};

/// The part of its storage that an operation reads through one input, or writes.
Box box_read(const Graph& graph, const Operation& operation, std::size_t input);
Box box_written(const Graph& graph, const Operation& operation, std::size_t output = 0);

/// What a view or an assemble moves: no more than is valid on both sides.
Form copied_form(const Graph& graph, const Operation& copy);

/// Whether it has an operand in a core's buffer, or is part of a kernel that is cut into tiles.
bool is_tiled(const Graph& graph, const Operation& operation);

/// Visits the sizes of the operation itself, and those of its tensors.
void for_each_size(const Graph& graph, const Operation& operation,
                   const std::function<void(const Size&)>& visit);

/// As in `add` or `matmul`.
std::string_view name_of(const Operation& operation);
std::string_view name_of(Space space);

bool has_matmul(DataType type);
/// The type in which a matmul of this type sums.
DataType accumulator_for(DataType type);

}  // namespace plait::ir
