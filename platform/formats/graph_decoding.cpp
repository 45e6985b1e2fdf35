#include <fmt/format.h>

#include <cmath>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/host/text.hpp"
#include "platform/formats/graph_message.hpp"
#include "platform/formats/json_document.hpp"

namespace plait {
namespace {

using ir::Kind;
using ir::refuse;

std::size_t index_in(std::span<const std::string_view> names, std::string_view what,
                     capnp::Text::Reader text) {
  const std::string_view name(text.cStr(), text.size());
  const auto found = std::ranges::find(names, lower_case(trimmed(name)));
  if (found == names.end())
    refuse(fmt::format("unknown {} {}; choose from {}", what, in_quotes(name),
                       fmt::join(names, ", ")));
  return found - names.begin();
}

/// The elementwise operators, and then the kinds after `map`.
constexpr auto operation_names = [] {
  std::array<std::string_view, elementwise_traits.size() + ir::kind_names.size() - 1> names;
  std::ranges::transform(elementwise_traits, names.begin(), &ElementwiseTraits::name);
  std::copy(ir::kind_names.begin() + 1, ir::kind_names.end(),
            names.begin() + elementwise_traits.size());
  return names;
}();

Shape per_axis(capnp::List<std::int64_t>::Reader list) {
  check_count("axes", list.size(), ir::most_axes);
  Shape numbers;
  for (const std::int64_t number : list) numbers.push_back(number);
  return numbers;
}

template <class List>
auto numbers_of(List list) {
  std::vector<decltype(list[0])> numbers;
  for (const auto number : list) numbers.push_back(number);
  return numbers;
}

std::optional<bool> wish_of(file::Choice choice) {
  if (choice > file::Choice::YES) refuse("a switch is neither left out, false nor true");
  return choice == file::Choice::OPEN ? std::nullopt : std::optional(choice == file::Choice::YES);
}

ir::Extent extent_of(file::Extent::Reader from) { return {from.getPerBatch(), from.getShift()}; }

std::vector<std::byte> constant_of(file::Storage::Reader from, DataType type) {
  if (from.hasData()) {
    if (from.hasValues()) refuse("it has both values and data");
    const auto data = from.getData();
    const auto* first = reinterpret_cast<const std::byte*>(data.begin());
    return {first, first + data.size()};
  }
  const auto values = from.getValues();
  std::vector<std::byte> data(values.size() * size_of(type));
  for (unsigned i = 0; i < values.size(); ++i) {
    const std::optional<Number> element = element_for(values[i], type);
    if (!element)
      refuse(
          fmt::format("the value {} is no {}{}", values[i], name_of(type),
                      std::abs(values[i]) >= first_inexact ? " below 2^53; give it as data" : ""));
    store(&data[i * size_of(type)], type, *element);
  }
  return data;
}

ir::Storage storage_of(file::Storage::Reader from) {
  if (from.hasType() != from.hasShape())
    refuse("give both its type and its shape, or leave both to shape inference");
  const auto name = from.getName();
  ir::Storage storage{
      .shape = per_axis(from.getShape()),
      .space = static_cast<ir::Space>(index_in(ir::space_names, "space", from.getSpace())),
      .role = static_cast<ir::Role>(index_in(ir::role_names, "role", from.getRole())),
      .name = {name.cStr(), name.size()},
      .nz = from.getNz(),
      .unknown = !from.hasType()};
  if (from.hasType())
    storage.type = static_cast<DataType>(index_in(type_names, "type", from.getType()));
  if (from.hasRows()) storage.rows = extent_of(from.getRows());
  if (from.hasAlias()) {
    const auto alias = from.getAlias();
    storage.alias = {static_cast<ir::StorageId>(alias.getStorage()), alias.getOffset(),
                     per_axis(alias.getStrides())};
  }
  if (storage.role == ir::Role::constant) {
    storage.data = std::make_shared<const std::vector<std::byte>>(constant_of(from, storage.type));
  } else if (from.hasValues() || from.hasData()) {
    refuse("it has values or data, so its role must be constant");
  }
  return storage;
}

ir::Tensor tensor_of(file::Tensor::Reader from, const ir::Graph& graph) {
  const auto id = static_cast<ir::StorageId>(from.getStorage());
  if (id >= graph.storages.size()) refuse("its storage is not given, or does not exist");
  ir::Tensor tensor{id, from.hasShape() ? per_axis(from.getShape()) : graph.storages[id].shape, {}};
  tensor.offset = from.hasOffset() ? per_axis(from.getOffset()) : Shape(tensor.shape.size());
  const auto valid = from.getValid();
  check_count("axes", valid.size(), ir::most_axes);
  for (const auto extent : valid) tensor.valid.push_back(extent_of(extent));
  return tensor;
}

ir::CollectiveNode node_of(file::Collective::Reader from) {
  using Node = ir::CollectiveNode;
  constexpr int most_buckets = 1 << 30;
  if (from.getBucket() < -1 || from.getBucket() > most_buckets)
    refuse("its bucket is out of range");
  return {.kind = static_cast<Node::Kind>(index_in(Node::kind_names, "collective", from.getKind())),
          .group = ir::canonical_group({from.getGroup().cStr(), from.getGroup().size()}),
          .name = {from.getName().cStr(), from.getName().size()},
          .reduction = static_cast<Op>(index_in(op_names, "reduction", from.getReduction())),
          .ranks = from.getRanks(),
          .rank = from.getRank(),
          .tag = from.getTag(),
          .send_rows = numbers_of(from.getSendRows()),
          .receive_rows = numbers_of(from.getReceiveRows()),
          .fusion = ir::fusion_numbered(from.getFusion()),
          .fusion_id = from.getFusionId(),
          .bucket = from.getBucket()};
}

ir::Operation operation_of(file::Operation::Reader from) {
  ir::Operation operation{.inputs = numbers_of(from.getInputs()),
                          .outputs = numbers_of(from.getOutputs()),
                          .axes = per_axis(from.getAxes()),
                          .keep_axes = from.getKeepAxes(),
                          .epsilon = from.getEpsilon(),
                          .transposed = {from.getTransposeLeft(), from.getTransposeRight()},
                          .atomic = from.getAtomic(),
                          .nz_mask = from.getNzMask(),
                          .is_nz = wish_of(from.getIsNz()),
                          .outer = from.getOuter(),
                          .inner = from.getInner(),
                          .wishes = {per_axis(from.getCubeTile()), per_axis(from.getVectorTile()),
                                     wish_of(from.getSplitK())},
                          .block = from.getBlock()};
  const std::size_t index = index_in(operation_names, "op", from.getOp());
  if (index < elementwise_traits.size()) {
    operation.function = static_cast<Elementwise>(index);
  } else {
    operation.kind = static_cast<Kind>(index - elementwise_traits.size() + 1);
  }
  if (has_function(operation.kind)) {
    constexpr std::array<std::string_view, 3> names{"add", "min", "max"};
    constexpr std::array functions{Elementwise::add, Elementwise::min, Elementwise::max};
    operation.function = functions[index_in(names, "function", from.getFunction())];
  } else if (from.hasFunction()) {
    refuse("only reduce and atomic_rmw take a function");
  }
  if (from.hasCollective())
    operation.collective = std::make_shared<ir::CollectiveNode>(node_of(from.getCollective()));
  if (from.hasOffset()) operation.offset = per_axis(from.getOffset());
  if (operation.nz_mask > 7) refuse("its nz_mask is not from 0 to 7");
  if (operation.block < -1) refuse("its block is negative");
  return operation;
}

template <class Part, class List, class Decode>
void decode_all(std::string_view what, List list, std::size_t most, std::vector<Part>& parts,
                Decode decode_one) {
  check_count(fmt::format("{}s", what), list.size(), most);
  try {
    for (const auto each : list) parts.push_back(decode_one(each));
  } catch (const Error& error) {
    refuse(fmt::format("{} {}: {}", what, parts.size(), error.what()));
  }
}

}  // namespace

std::optional<Number> element_for(double value, DataType type) {
  if (is_float(type)) return Number{value};
  const Number element = convert({value}, DataType::fp64, type);
  if (std::abs(value) >= first_inexact || convert(element, type, DataType::fp64).real != value)
    return std::nullopt;
  return element;
}

void check_count(std::string_view what, std::size_t count, std::size_t most) {
  if (count > most) refuse(fmt::format("it has {} {}; the limit is {}", count, what, most));
}

void check_graph_file_version(std::int64_t version) {
  if (version < 1) refuse("it has no version; a graph file has one, from 1 on");
  if (version > graph_file_version)
    refuse(fmt::format("its version is {}, but this Plait reads up to {}; use a newer one", version,
                       graph_file_version));
}

ir::Graph decode(file::Graph::Reader from) {
  check_graph_file_version(from.getVersion());
  ir::Graph graph;
  decode_all("storage", from.getStorages(), most_parts, graph.storages, storage_of);
  decode_all("tensor", from.getTensors(), most_parts, graph.tensors,
             [&](file::Tensor::Reader tensor) { return tensor_of(tensor, graph); });
  for (ir::StorageId id = 0; !from.hasTensors() && id < graph.storages.size(); ++id)
    graph.tensors.push_back({id, graph.storages[id].shape, Shape(graph.storages[id].shape.size())});
  decode_all("operation", from.getOperations(), ir::most_operations, graph.operations,
             operation_of);
  return graph;
}

}  // namespace plait
