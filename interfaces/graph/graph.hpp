#pragma once

// The graph that passes work on, from tensor operations down to tiles.
//
// Operations take effect in the order of their list. Each reads and writes *tensors*, which are
// windows on *storages*. What nothing has written is undefined, but for the inputs, the constants
// and the earlier contents of the outputs.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interfaces/graph/collective_node.hpp"
#include "interfaces/graph/elementwise.hpp"
#include "interfaces/graph/shape.hpp"

namespace plait::ir {

using StorageId = std::uint32_t;
using TensorId = std::uint32_t;

inline constexpr std::size_t most_operations = 4'000'000;

/// All but `ddr` belong to one core. `tile` is one of those that is yet to be chosen.
enum class Space : std::uint8_t { ddr, ub, l1, l0a, l0b, l0c, tile };
inline constexpr std::array<std::string_view, 7> space_names{"ddr", "ub",  "l1",  "l0a",
                                                             "l0b", "l0c", "tile"};

enum class Role : std::uint8_t { internal, input, output, constant };
inline constexpr std::array<std::string_view, 4> role_names{"internal", "input", "output",
                                                            "constant"};

/// Where in another storage's memory a storage lies, in elements. That one is no alias itself.
struct Alias {
  StorageId root = 0;
  std::int64_t offset = 0;
  Shape strides;
};

struct Storage {
  DataType type = DataType::fp32;
  Shape shape;
  Space space = Space::ddr;
  Role role = Role::internal;
  /// Of an input or output.
  std::string name = {};
  /// How much of the first axis the buffer of a batched input or output has.
  std::optional<Extent> rows = {};
  /// The last two axes are in the blocked layout of `nz_offset`.
  bool nz = false;
  /// The type and shape, and those of its tensors, are left to shape inference.
  bool unknown = false;
  std::optional<Alias> alias = {};
  /// A constant's elements.
  std::shared_ptr<const std::vector<std::byte>> data = {};
  /// Storages with the same slot take turns in one piece of memory; -1 has its own.
  std::int32_t slot = -1;
};

struct Tensor {
  StorageId storage = 0;
  Shape shape;
  Shape offset;
  /// Operations neither read nor write beyond it.
  Valid valid = {};
};

enum class Kind : std::uint8_t {
  map,         ///< An elementwise `function`.
  reduce,      ///< Folds `axes` with `function`: add, min or max.
  mean,        ///< Along `axes`.
  softmax,     ///< Along one of `axes`.
  layer_norm,  ///< x, weight, bias.
  rms_norm,    ///< x, weight.
  matmul,      ///< Batched, of any size.
  reshape,
  transpose,  ///< `axes` is the order.
  concat,     ///< Along one of `axes`.
  gather,     ///< A matrix, and the indices of its rows.
  zero,
  view,      ///< Copies the input's window at `offset`. Like all copies it may convert the type.
  assemble,  ///< Copies the input into the output's window at `offset`.
  copy_in,   ///< A view from DDR into a core's buffer.
  copy_out,  ///< An assemble from there into DDR.
  to_l0,     ///< Copies a matmul's operand, `transposed[0]` or not, into L0A or L0B.
  multiply,  ///< One tile's matmul.
  multiply_add,  ///< The same, added to the output.
  reduce_acc,    ///< The sum of its inputs.
  atomic_rmw,  ///< Combines its input into the output at `offset`. Its input's writers are summed.
  collective,  ///< What its `CollectiveNode` says.
};
inline constexpr std::array<std::string_view, 22> kind_names{
    "map",          "reduce",     "mean",       "softmax",   "layer_norm", "rms_norm",
    "matmul",       "reshape",    "transpose",  "concat",    "gather",     "zero",
    "view",         "assemble",   "copy_in",    "copy_out",  "to_l0",      "multiply",
    "multiply_add", "reduce_acc", "atomic_rmw", "collective"};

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
  /// Exactly one, in a graph that passes `check`.
  std::vector<TensorId> outputs = {};
  Elementwise function = Elementwise::cast;
  /// None counts as zeros.
  std::optional<Shape> offset = {};
  Shape axes = {};
  bool keep_axes = false;
  double epsilon = 0;
  /// Of a matmul's operands.
  std::array<bool, 2> transposed = {};
  /// An assemble or copy-out adds to what is there.
  bool atomic = false;
  /// Of a multiply, those in the NZ layout: left 1, right 2, result 4.
  std::uint8_t nz_mask = 0;
  /// Of a copy that moves a matmul's operand; and of a copy-out, the result's rows and columns.
  std::optional<bool> is_nz = {};
  std::int64_t outer = 0;
  std::int64_t inner = 0;
  TileWishes wishes = {};
  /// Neighbours in the list with the same number, unless it is -1, are tiled together; and are run
  /// by one core.
  std::int32_t group = -1;
  std::int32_t block = -1;
  /// For the kind `collective`, and no other.
  std::shared_ptr<const CollectiveNode> collective = {};

  [[nodiscard]] TensorId output() const { return outputs[0]; }
  [[nodiscard]] bool is_collective() const { return kind == Kind::collective; }
  [[nodiscard]] bool views() const { return kind == Kind::view || kind == Kind::copy_in; }
  [[nodiscard]] bool assembles() const { return kind == Kind::assemble || kind == Kind::copy_out; }
  [[nodiscard]] bool multiplies() const {
    return kind == Kind::multiply || kind == Kind::multiply_add;
  }
  /// Whether its order among others of its like does not matter.
  [[nodiscard]] bool adds_atomically() const { return atomic || kind == Kind::atomic_rmw; }
  [[nodiscard]] bool reads_output() const {
    return adds_atomically() || kind == Kind::multiply_add;
  }

  friend bool operator==(const Operation&, const Operation&) = default;
};

/// What an operation's result is like.
struct Form {
  DataType type = DataType::fp32;
  Shape shape = {};
  Valid valid = {};

  [[nodiscard]] Extent extent(std::size_t axis) const {
    return valid.empty() ? Extent{0, shape[axis]} : valid[axis];
  }
  /// That of a window.
  [[nodiscard]] Form part(const Box& box) const;
  /// Gives it a valid shape in full, to be edited.
  Form& spell_out();
  /// Drops a valid shape that says nothing.
  Form& simplify();

  friend bool operator==(const Form&, const Form&) = default;
};

struct Graph {
  std::vector<Storage> storages;
  std::vector<Tensor> tensors;
  std::vector<Operation> operations;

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
    return tensors[tensor].shape == storage_of(tensor).shape;
  }

  /// All of a new storage.
  TensorId add_tensor(const Form& form, Space space = Space::ddr);
  /// A window on the same storage; `box` counts from the tensor's start.
  TensorId add_window(TensorId of, const Box& box);
  TensorId add_constant(const Form& form, std::vector<std::byte> data);
  /// A constant whose elements are all `value`.
  TensorId add_filled(const Form& form, Number value);

  /// The inputs or outputs, in the order in which runs take them.
  [[nodiscard]] std::vector<StorageId> ports(Role role) const;
  /// 0 if no input is batched.
  [[nodiscard]] std::int64_t largest_batch() const;
};

/// The part of its storage that an operation reads through one input, or writes.
Box box_read(const Graph& graph, const Operation& operation, std::size_t input);
Box box_written(const Graph& graph, const Operation& operation);

/// What a view or an assemble moves: no more than is valid on both sides.
Form copied_form(const Graph& graph, const Operation& copy);

/// Whether it has an operand in a core's buffer, or has been given to a core.
bool is_tiled(const Graph& graph, const Operation& operation);

/// As in `add` or `matmul`.
std::string_view name_of(const Operation& operation);
std::string_view name_of(Space space);

bool has_matmul(DataType type);
/// The type in which a matmul of this type sums.
DataType accumulator_for(DataType type);

}  // namespace plait::ir
