#include "interfaces/graph/check.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <set>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::ir {
namespace {

using plait::name_of;

template <class Check>
void for_each(std::string_view what, std::size_t count, Check check) {
  std::size_t index = 0;
  try {
    for (; index < count; ++index) check(index);
  } catch (const Error& error) {
    refuse(fmt::format("{} {}: {}", what, index, error.what()));
  }
}

void check_extent(const Extent& extent, std::int64_t batch) {
  require(extent.per_batch >= 0 &&
              extent.per_batch <= most_elements / std::max<std::int64_t>(batch, 1) &&
              extent.shift >= -2 * most_elements && extent.shift <= most_elements,
          "its valid shape is out of range");
}

void check_storage(const Storage& storage) {
  check_shape(storage.shape);
  const bool is_port = storage.role == Role::input || storage.role == Role::output;
  require(storage.role == Role::internal || (storage.space == Space::ddr && !storage.alias),
          "an input, output or constant must have memory of its own in DDR");
  require(!storage.unknown || ((storage.role == Role::internal || storage.role == Role::output) &&
                               !storage.alias && !storage.nz && storage.shape.empty()),
          "its type and shape must be given");
  require(!storage.nz || (storage.shape.size() >= 2 && storage.space == Space::ddr &&
                          !storage.alias && !storage.rows),
          "only a matrix in DDR that is not batched can be NZ");
  require(!storage.rows || (is_port && !storage.shape.empty()),
          "only an input or output with an axis can be batched");
  if (storage.role == Role::constant &&
      (!storage.data || std::ssize(*storage.data) != bytes_of(storage))) {
    refuse(fmt::format("a constant of {} {} needs {} bytes, but has {}", name_of(storage.type),
                       describe(storage.shape), bytes_of(storage),
                       storage.data ? storage.data->size() : 0));
  }
}

void check_alias(const Graph& graph, const Storage& storage) {
  const Alias& alias = *storage.alias;
  require(alias.root < graph.storages.size(), "it lies in a storage that does not exist");
  const Storage& root = graph.storages[alias.root];
  require(!root.alias && !root.nz && !root.unknown && root.type == storage.type &&
              root.space == storage.space,
          "it must lie in a plain storage of its own type and space");
  require(alias.strides.size() == storage.shape.size() && alias.offset >= 0 &&
              alias.offset <= 8 * most_elements,
          "its strides or offset do not fit its shape");
  std::int64_t last = alias.offset;
  for (std::size_t axis = 0; axis < storage.shape.size(); ++axis) {
    const std::int64_t steps = std::max<std::int64_t>(storage.shape[axis] - 1, 1);
    require(alias.strides[axis] >= 0 && alias.strides[axis] <= most_elements / steps,
            "a stride is out of range");
    last += (storage.shape[axis] - 1) * alias.strides[axis];
  }
  require(volume_of(storage.shape) == 0 || last < volume_of(root.shape),
          "it reaches beyond the storage that it lies in");
}

void check_tensor(const Graph& graph, const Tensor& tensor, std::int64_t batch) {
  require(tensor.storage < graph.storages.size(), "its storage does not exist");
  const Shape& whole = graph.storages[tensor.storage].shape;
  check_shape(tensor.shape);
  bool fits = tensor.shape.size() == whole.size() && tensor.offset.size() == whole.size();
  for (std::size_t axis = 0; fits && axis < whole.size(); ++axis)
    fits = tensor.offset[axis] >= 0 && tensor.offset[axis] <= whole[axis] - tensor.shape[axis];
  if (!fits) {
    refuse(fmt::format("a window of {} at offset ({}) does not lie within its storage of {}",
                       describe(tensor.shape), fmt::join(tensor.offset, ", "), describe(whole)));
  }
  require(tensor.valid.empty() || tensor.valid.size() == whole.size(),
          "its valid shape has another number of axes");
  for (const Extent& extent : tensor.valid) check_extent(extent, batch);
}

void check_operation(const Graph& graph, const Operation& operation) {
  if (operation.outputs.size() != 1)
    refuse(fmt::format("{} has {} outputs, but must have one", name_of(operation),
                       operation.outputs.size()));
  require(operation.is_collective() == (operation.collective != nullptr),
          "the op collective, and no other, has the key collective");
  require(!operation.is_collective() || operation.block < 0, "a collective is in no block");
  const auto exists = [&](TensorId tensor) { return tensor < graph.tensors.size(); };
  require(exists(operation.output()) && std::ranges::all_of(operation.inputs, exists),
          "it names a tensor that does not exist");
  const Role role = graph.storages[graph.root_of(operation.output())].role;
  require(role == Role::internal || role == Role::output, "it writes to an input or a constant");
  const auto is_positive = [](std::int64_t extent) {
    return extent > 0 && extent <= most_elements;
  };
  const TileWishes& wishes = operation.wishes;
  require((wishes.cube.empty() || wishes.cube.size() == 3) && wishes.vector.size() <= most_axes &&
              std::ranges::all_of(wishes.cube, is_positive) &&
              std::ranges::all_of(wishes.vector, is_positive),
          "a cube tile has three positive extents, and a vector tile at most eight");
  require(!graph.storage_of(operation.output()).nz || operation.kind == Kind::matmul ||
              (operation.assembles() && !operation.atomic && is_tiled(graph, operation)),
          "only a matmul writes the NZ layout");

  const auto is_unknown = [&](TensorId tensor) { return graph.storage_of(tensor).unknown; };
  require(operation.block < 0 || !is_unknown(operation.output()),
          "it has a block, so the type and shape of its output must be given");
  if (is_unknown(operation.output()) || std::ranges::any_of(operation.inputs, is_unknown)) return;
  const Form declared = graph.form_of(operation.output());
  const Form form = infer(graph, operation, declared);
  if (form.type != declared.type || form.shape != declared.shape) {
    refuse(fmt::format("{} gives {} {}, but its output is {} {}", name_of(operation),
                       name_of(form.type), describe(form.shape), name_of(declared.type),
                       describe(declared.shape)));
  }
}

void check_ports(const Graph& graph) {
  std::set<std::string_view> names;
  const std::int64_t batch = graph.largest_batch();
  for (const Storage& storage : graph.storages) {
    if (storage.role != Role::input && storage.role != Role::output) continue;
    require(!storage.name.empty(), "an input or output has no name");
    if (!names.insert(storage.name).second)
      refuse(fmt::format("two inputs or outputs are named \"{}\"", storage.name));
    if (storage.role == Role::input && storage.rows &&
        (*storage.rows != Extent{1, 0} || storage.shape[0] != batch ||
         volume_of(storage.shape) == 0)) {
      refuse(
          fmt::format("the batched input \"{}\" has the shape {}, but needs elements and the "
                      "largest batch, {}, first",
                      storage.name, describe(storage.shape), batch));
    }
  }
}

}  // namespace

void check(const Graph& graph) {
  if (graph.operations.size() > most_operations)
    refuse(fmt::format("the graph has {} operations, but at most {} are allowed",
                       graph.operations.size(), most_operations));
  for_each("storage", graph.storages.size(),
           [&](std::size_t index) { check_storage(graph.storages[index]); });
  const std::int64_t batch = graph.largest_batch();
  std::vector<int> windows(graph.storages.size());
  for_each("storage", graph.storages.size(), [&](std::size_t index) {
    if (graph.storages[index].alias) check_alias(graph, graph.storages[index]);
    if (graph.storages[index].rows) check_extent(*graph.storages[index].rows, batch);
  });
  for_each("tensor", graph.tensors.size(), [&](std::size_t index) {
    check_tensor(graph, graph.tensors[index], batch);
    require(!graph.storage_of(index).unknown || ++windows[graph.tensors[index].storage] == 1,
            "a storage that several tensors share must have its shape given");
  });
  for_each("operation", graph.operations.size(),
           [&](std::size_t index) { check_operation(graph, graph.operations[index]); });
  check_collectives(graph);
}

void check_complete(const Graph& graph) {
  check(graph);
  check_ports(graph);
  std::vector<std::size_t> first_writer(graph.storages.size(), SIZE_MAX);
  for (std::size_t index = graph.operations.size(); index-- > 0;)
    first_writer[graph.root_of(graph.operations[index].output())] = index;
  for_each("operation", graph.operations.size(), [&](std::size_t index) {
    for (const TensorId input : graph.operations[index].inputs) {
      const StorageId root = graph.root_of(input);
      const Storage& storage = graph.storages[root];
      if (first_writer[root] < index ||
          (!storage.unknown && (storage.role != Role::internal || volume_of(storage.shape) == 0)))
        continue;
      if (first_writer[root] == SIZE_MAX)
        refuse(fmt::format("it reads tensor {}, which nothing writes", input));
      refuse(
          fmt::format("it reads tensor {} before operation {} writes it: the operations form a "
                      "cycle, or are out of order",
                      input, first_writer[root]));
    }
  });
  for (const StorageId id : graph.ports(Role::output)) {
    if (first_writer[id] == SIZE_MAX && volume_of(graph.storages[id].shape) > 0)
      refuse(fmt::format("nothing writes the output \"{}\"", graph.storages[id].name));
  }
}

}  // namespace plait::ir
