#include "interfaces/graph/check.hpp"

#include <climits>
#include <map>
#include <set>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/operator.hpp"
#include "interfaces/graph/require.hpp"
#include "interfaces/graph/scopes.hpp"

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

void check_extent(const Size& extent) {
  const Range range = range_of(extent);
  require(range.most >= -2 * most_elements && range.least <= most_elements,
          "its valid shape is out of range");
}

void require_no_variable(const Sizes& sizes) {
  require(std::ranges::none_of(sizes, has_variable), "its shape and place cannot depend on a loop");
}

void check_storage(const Storage& storage) {
  check_shape(storage.shape);
  require_no_variable(storage.shape);
  const bool is_port = storage.role == Role::input || storage.role == Role::output;
  require(storage.role == Role::internal || (storage.space == Space::ddr && !storage.alias),
          "an input, output or constant must have memory of its own in DDR");
  require(!storage.unknown || ((storage.role == Role::internal || storage.role == Role::output) &&
                               !storage.alias && !storage.nz && storage.shape.empty()),
          "its type and shape must be given");
  require(!storage.nz || (storage.shape.size() >= 2 && storage.space == Space::ddr &&
                          !storage.alias && !storage.rows),
          "only a matrix in DDR that is not batched can be NZ");
  require(!storage.is_state || (storage.role == Role::output && !storage.unknown),
          "a state is an output whose type and shape are given");
  if (storage.rows) {
    require(is_port && !storage.shape.empty() && storage.shape[0].is_constant(),
            "only an input or output whose first axis is a number can be batched");
    require_no_variable({*storage.rows});
    check_extent(*storage.rows);
  }
  if (storage.role == Role::constant &&
      (!storage.data || bytes_of(storage) != storage.data->size())) {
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
  require(alias.strides.size() == storage.shape.size() &&
              (alias.is_window ||
               (!at_least(-1, alias.offset) && !at_least(alias.offset, 8 * most_elements))),
          "its strides or offset do not fit its shape");
  if (!alias.is_window) {
    require_no_variable(alias.strides);
    require_no_variable({alias.offset});
  }
  for (std::size_t axis = 0; axis < storage.shape.size(); ++axis) {
    const std::int64_t steps = std::max<std::int64_t>(range_of(storage.shape[axis]).least, 2) - 1;
    require(!at_least(-1, alias.strides[axis]) &&
                !at_least(alias.strides[axis], (most_elements / steps) + 1),
            "a stride is out of range");
  }
  require(alias.is_window || !at_least(-1, room_after(graph, storage)),
          "it reaches beyond the storage that it lies in");
}

void check_tensor(const Graph& graph, const Tensor& tensor) {
  require(tensor.storage < graph.storages.size(), "its storage does not exist");
  const Sizes& whole = graph.storages[tensor.storage].shape;
  check_shape(tensor.shape);
  require(std::ranges::none_of(tensor.shape, has_variable),
          "only its offset and its valid shape can depend on a loop");
  require(tensor.valid.empty() || tensor.valid.size() == whole.size(),
          "its valid shape has another number of axes");
  std::ranges::for_each(tensor.valid, check_extent);
  if (tensor.shape.size() != whole.size() || tensor.offset.size() != whole.size() ||
      is_surely_outside({tensor.offset, tensor.shape, tensor.valid}, whole)) {
    refuse(fmt::format("a window of {} at offset ({}) does not lie within its storage of {}",
                       describe(tensor.shape), fmt::join(tensor.offset, ", "), describe(whole)));
  }
}

void check_wishes(const TileWishes& wishes) {
  const auto is_positive = [](std::int64_t extent) {
    return extent > 0 && extent <= most_elements;
  };
  require((wishes.cube.empty() || wishes.cube.size() == 3) && wishes.vector.size() <= most_axes &&
              std::ranges::all_of(wishes.cube, is_positive) &&
              std::ranges::all_of(wishes.vector, is_positive),
          "a cube tile has three positive extents, and a vector tile at most eight");
}

void check_outputs(const Graph& graph, const Operation& operation) {
  const std::optional<Form> first =
      operation.outputs.empty() ? std::nullopt : std::optional(graph.form_of(operation.output()));
  const std::vector<Form> forms = infer_outputs(graph, operation, first);
  require(forms.size() == operation.outputs.size(), "{} has {} outputs, but must have {}",
          name_of(operation), operation.outputs.size(), forms.size());
  for (std::size_t i = 0; i < forms.size(); ++i) {
    const Form declared = graph.form_of(operation.outputs[i]);
    if (forms[i].type == declared.type && forms[i].shape == declared.shape) continue;
    refuse(fmt::format("{} gives {} {}, but its output is {} {}", name_of(operation),
                       name_of(forms[i].type), describe(forms[i].shape), name_of(declared.type),
                       describe(declared.shape)));
  }
  if (!operation.call) return;
  const auto input_at = [&](std::size_t index) { return operation.inputs[index]; };
  const std::vector<std::size_t>& writes = operation.call->callee->writes;
  require(
      std::ranges::equal(writes, std::span(operation.outputs).last(writes.size()), {}, input_at),
      "its last outputs must be the inputs that {} writes in place", name_of(operation));
}

void check_operation(const Graph& graph, const Operation& operation) {
  require(operation.is_collective() == (operation.collective != nullptr),
          "the op collective, and no other, has the key collective");
  require((operation.kind == Kind::call) == (operation.call != nullptr),
          "a call, and no other kind, names an operator");
  const bool is_dispatch =
      operation.collective && operation.collective->kind == CollectiveNode::Kind::dispatch;
  const std::size_t wanted = operation.is_control() ? 0 : is_dispatch ? 2 : 1;
  if (operation.call ? operation.outputs.empty() : operation.outputs.size() != wanted)
    refuse(fmt::format("{} has {} outputs, but must have {}", name_of(operation),
                       operation.outputs.size(), std::array{"none", "one", "two"}[wanted]));
  const auto all_operands = [&](auto test) {
    return std::ranges::all_of(operation.inputs, test) &&
           std::ranges::all_of(operation.outputs, test);
  };
  require(all_operands([&](TensorId tensor) { return tensor < graph.tensors.size(); }),
          "it names a tensor that does not exist");
  check_wishes(operation.wishes);
  for (const TensorId output : operation.outputs) {
    const Role role = graph.storages[graph.root_of(output)].role;
    require(role == Role::internal || role == Role::output, "it writes to an input or a constant");
    require(!graph.storage_of(output).nz || operation.kind == Kind::matmul ||
                (operation.assembles() && !operation.atomic && is_tiled(graph, operation)),
            "only a matmul writes the NZ layout");
    require(!operation.is_ragged() || !graph.storage_of(output).unknown,
            "it is in a kernel, so the type and shape of its output must be given");
  }
  if (all_operands([&](TensorId tensor) { return !graph.storage_of(tensor).unknown; }))
    check_outputs(graph, operation);
}

/// Each variable is brought once, and used only within its scope.
void check_variables(const Graph& graph) {
  const Scopes scopes(graph);
  std::map<std::uint32_t, std::pair<Atom::Kind, int>> known_until;
  for_each("operation", graph.operations.size(), [&](std::size_t index) {
    const Operation& operation = graph.operations[index];
    const auto time = static_cast<int>(index);
    const auto check_leaf = [&](const Atom& atom) {
      const auto found = known_until.find(atom.variable);
      require(
          !atom.is_variable() || (found != known_until.end() && found->second.first == atom.kind &&
                                  time < found->second.second),
          "no kernel, loop or element around it brings {}", atom.text);
    };
    for_each_size(graph, operation, [&](const Size& size) {
      if (!size.is_constant()) for_each_leaf(size, check_leaf);
    });
    const bool reads = operation.kind == Kind::element;
    const int home = reads ? scopes.around(time) : time;
    for (std::size_t i = 0; i < operation.variables(); ++i) {
      const std::pair scope{reads ? Atom::Kind::element : Atom::Kind::index,
                            home == Scopes::none ? INT_MAX : scopes.end_of(home)};
      require(operation.variable < most_operations * most_axes &&
                  known_until.emplace(operation.variable + i, scope).second,
              "the variable {} is taken, or too large", operation.variable + i);
    }
  });
  for (const Condition& condition : graph.conditions)
    require(!has_variable(condition.at_least_zero), "a condition cannot depend on a loop");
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
        (*storage.rows != size_named(batch_name) || storage.shape[0] != batch ||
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
  std::vector<int> windows(graph.storages.size());
  for_each("storage", graph.storages.size(), [&](std::size_t index) {
    if (graph.storages[index].alias) check_alias(graph, graph.storages[index]);
  });
  for_each("tensor", graph.tensors.size(), [&](std::size_t index) {
    check_tensor(graph, graph.tensors[index]);
    require(!graph.storage_of(index).unknown || ++windows[graph.tensors[index].storage] == 1,
            "a storage that several tensors share must have its shape given");
  });
  for_each("operation", graph.operations.size(),
           [&](std::size_t index) { check_operation(graph, graph.operations[index]); });
  check_variables(graph);
  check_collectives(graph);
}

void check_complete(const Graph& graph) {
  check(graph);
  check_ports(graph);
  std::vector<std::size_t> first_writer(graph.storages.size(), SIZE_MAX);
  for (std::size_t index = graph.operations.size(); index-- > 0;) {
    for (const TensorId output : graph.operations[index].outputs)
      first_writer[graph.root_of(output)] = index;
  }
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
    if (first_writer[id] == SIZE_MAX && !graph.storages[id].is_state &&
        volume_of(graph.storages[id].shape) != 0)
      refuse(fmt::format("nothing writes the output \"{}\"", graph.storages[id].name));
  }
}

}  // namespace plait::ir
