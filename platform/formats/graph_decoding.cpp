#include <fmt/format.h>

#include <cmath>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/check.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/scopes.hpp"
#include "interfaces/graph/usage.hpp"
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

/// The elementwise functions, the kinds, and then the operators. No file names a `map` or a `call`.
std::vector<std::string_view> operation_names(const Operators& operators) {
  std::vector<std::string_view> names;
  std::ranges::transform(elementwise_traits, std::back_inserter(names), &ElementwiseTraits::name);
  std::ranges::copy_if(ir::kind_names, std::back_inserter(names),
                       [](std::string_view name) { return name != "map" && name != "call"; });
  for (const auto& one : operators) names.push_back(one->name);
  return names;
}

std::string string_of(capnp::Text::Reader text) { return {text.cStr(), text.size()}; }

Shape per_axis(capnp::List<std::int64_t>::Reader list) {
  check_count("axes", list.size(), ir::most_axes);
  Shape numbers;
  for (const std::int64_t number : list) numbers.push_back(number);
  return numbers;
}

Sizes sizes_of(capnp::List<std::int64_t>::Reader numbers, capnp::List<capnp::Text>::Reader texts) {
  // A grid has an axis more than a shape.
  check_count("axes", numbers.size() + texts.size(), ir::most_axes + 1);
  if (numbers.size() > 0 && texts.size() > 0) refuse("it has a list both as numbers and as sizes");
  Sizes sizes;
  for (const std::int64_t number : numbers) sizes.emplace_back(number);
  for (const auto text : texts) sizes.emplace_back(string_of(text));
  return sizes;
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

Size extent_of(file::Extent::Reader from) {
  if (from.getPerBatch() < 0 || from.getPerBatch() > ir::most_elements)
    refuse("its valid shape is out of range");
  const Size rest = from.hasSize() ? Size(string_of(from.getSize())) : 0;
  return rest + from.getShift() +
         (from.getPerBatch() == 0 ? 0 : from.getPerBatch() * ir::size_named(ir::batch_name));
}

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

ir::Storage storage_of(file::Storage::Reader from, const std::optional<MappedWeights>& weights) {
  if (from.hasType() != (from.hasShape() || from.hasShapeSizes()))
    refuse("give both its type and its shape, or leave both to shape inference");
  const auto name = from.getName();
  ir::Storage storage{
      .shape = sizes_of(from.getShape(), from.getShapeSizes()),
      .space = static_cast<ir::Space>(index_in(ir::space_names, "space", from.getSpace())),
      .role = static_cast<ir::Role>(index_in(ir::role_names, "role", from.getRole())),
      .name = {name.cStr(), name.size()},
      .nz = from.getNz(),
      .unknown = !from.hasType(),
      .is_state = from.getState()};
  if (from.hasType())
    storage.type = static_cast<DataType>(index_in(type_names, "type", from.getType()));
  if (from.hasRows()) storage.rows = extent_of(from.getRows());
  if (from.hasAlias()) {
    const auto alias = from.getAlias();
    storage.alias = {static_cast<ir::StorageId>(alias.getStorage()),
                     alias.getOffset() + (alias.hasStart() ? Size(string_of(alias.getStart())) : 0),
                     sizes_of(alias.getStrides(), alias.getStridesSizes()), alias.getWindow()};
  }
  if (from.getWeightsOffset() != 0) {
    if (storage.role != ir::Role::constant || from.hasValues() || from.hasData())
      refuse("it has a weights_offset, so it must be a constant with no values or data");
    if (!weights) refuse("it has a weights_offset, but the graph has no weights");
    storage.data = weights->constant_at(from.getWeightsOffset(), storage);
  } else if (storage.role == ir::Role::constant) {
    storage.data = ir::copy_constant(constant_of(from, storage.type));
  } else if (from.hasValues() || from.hasData()) {
    refuse("it has values or data, so its role must be constant");
  }
  return storage;
}

ir::Tensor tensor_of(file::Tensor::Reader from, const ir::Graph& graph) {
  const auto id = static_cast<ir::StorageId>(from.getStorage());
  if (id >= graph.storages.size()) refuse("its storage is not given, or does not exist");
  ir::Tensor tensor{id, graph.storages[id].shape,
                    sizes_of(from.getOffset(), from.getOffsetSizes())};
  if (from.hasShape() || from.hasShapeSizes())
    tensor.shape = sizes_of(from.getShape(), from.getShapeSizes());
  if (!from.hasOffset() && !from.hasOffsetSizes()) tensor.offset.resize(tensor.shape.size());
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
  std::vector<std::string> members;
  for (const auto member : from.getMembers()) members.push_back(string_of(member));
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
          .bucket = from.getBucket(),
          .experts = from.getExperts(),
          .members = std::move(members),
          .digest = from.getDigest(),
          .unfused_because = string_of(from.getUnfusedBecause())};
}

Attributes attributes_of(file::Operation::Reader from, const Operator& callee) {
  Attributes attributes;
  for (const auto attribute : from.getAttributes()) {
    Attribute value = attribute.getNumber();
    if (attribute.hasSize()) value = Size(string_of(attribute.getSize()));
    if (attribute.hasList() || attribute.hasListSizes())
      value = sizes_of(attribute.getList(), attribute.getListSizes());
    if (!attributes.emplace(string_of(attribute.getName()), value).second)
      refuse("it has an attribute twice");
  }
  if (!has_own_keys(callee.name)) {
    if (from.hasAxes() || from.getKeepAxes() || from.getEpsilon() != 0)
      refuse(fmt::format("{} takes its attributes in the key attributes", callee.name));
    return attributes;
  }
  const Shape axes = per_axis(from.getAxes());
  for (const auto& [name, kind, usual] : callee.attributes) {
    if (attributes.contains(name)) continue;
    if (name == "axis" && axes.size() != 1)
      refuse(fmt::format("{}: it takes one axis", callee.name));
    if (name == "axis") attributes[name] = Size(axes[0]);
    if (name == "axes") attributes[name] = Sizes(axes);
    if (name == "keep_axes") attributes[name] = Size(from.getKeepAxes());
    if (name == "epsilon") attributes[name] = from.getEpsilon();
  }
  return attributes;
}

void name_operation(file::Operation::Reader from, std::span<const std::string_view> names,
                    const Operators& operators, ir::Operation& operation) {
  const std::size_t index = index_in(names, "op", from.getOp());
  if (index < elementwise_traits.size()) {
    operation.function = static_cast<Elementwise>(index);
  } else if (index < names.size() - operators.size()) {
    operation.kind =
        static_cast<Kind>(std::ranges::find(ir::kind_names, names[index]) - ir::kind_names.begin());
  } else {
    const auto& callee = operators[index + operators.size() - names.size()];
    operation.kind = Kind::call;
    operation.call = std::make_shared<ir::Invocation>(callee, attributes_of(from, *callee));
    operation.axes.clear();
    operation.keep_axes = false;
  }
  if (from.hasAttributes() && !operation.call) refuse("only an operator takes attributes");
}

ir::Operation operation_of(file::Operation::Reader from, std::span<const std::string_view> names,
                           const Operators& operators) {
  ir::Operation operation{.inputs = numbers_of(from.getInputs()),
                          .outputs = numbers_of(from.getOutputs()),
                          .sizes = sizes_of(from.getSizes(), from.getSizesSizes()),
                          .variable = from.getVariable(),
                          .axes = per_axis(from.getAxes()),
                          .keep_axes = from.getKeepAxes(),
                          .transposed = {from.getTransposeLeft(), from.getTransposeRight()},
                          .atomic = from.getAtomic(),
                          .nz_mask = from.getNzMask(),
                          .is_nz = wish_of(from.getIsNz()),
                          .outer = from.getOuter(),
                          .inner = from.getInner(),
                          .wishes = {per_axis(from.getCubeTile()), per_axis(from.getVectorTile()),
                                     wish_of(from.getSplitK())},
                          .group = from.getBlock(),
                          .on_pieces = from.getOnPieces(),
                          .label = string_of(from.getLabel()),
                          .line = string_of(from.getLine()),
                          .text = string_of(from.getText())};
  name_operation(from, names, operators, operation);
  if (has_function(operation.kind)) {
    constexpr std::array<std::string_view, 3> names{"add", "min", "max"};
    constexpr std::array functions{Elementwise::add, Elementwise::min, Elementwise::max};
    operation.function = functions[index_in(names, "function", from.getFunction())];
  } else if (from.hasFunction()) {
    refuse("only reduce and atomic_rmw take a function");
  }
  if (from.hasCollective())
    operation.collective = std::make_shared<ir::CollectiveNode>(node_of(from.getCollective()));
  if (from.hasOffset() || from.hasOffsetSizes())
    operation.offset = sizes_of(from.getOffset(), from.getOffsetSizes());
  if (operation.nz_mask > 7) refuse("its nz_mask is not from 0 to 7");
  if (operation.group < -1) refuse("its block is negative");
  if (operation.group >= 0 && operation.is_collective()) refuse("a collective is in no block");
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

ir::Graph decode(file::Graph::Reader from, const Operators& operators,
                 const std::filesystem::path& weights_path) {
  check_graph_file_version(from.getVersion());
  std::optional<MappedWeights> weights;
  if (from.hasWeights()) {
    if (weights_path.empty()) refuse("it has a weights file, so it must be loaded by its path");
    weights.emplace(weights_path,
                    WeightsSeal{from.getWeights().getBytes(), from.getWeights().getCrc32()});
  }
  ir::Graph graph;
  decode_all("storage", from.getStorages(), most_parts, graph.storages,
             [&](file::Storage::Reader storage) { return storage_of(storage, weights); });
  decode_all("tensor", from.getTensors(), most_parts, graph.tensors,
             [&](file::Tensor::Reader tensor) { return tensor_of(tensor, graph); });
  for (ir::StorageId id = 0; !from.hasTensors() && id < graph.storages.size(); ++id)
    graph.tensors.push_back({id, graph.storages[id].shape, Sizes(graph.storages[id].shape.size())});
  const std::vector<std::string_view> names = operation_names(operators);
  decode_all("operation", from.getOperations(), ir::most_operations, graph.operations,
             [&](file::Operation::Reader operation) {
               if (from.getVersion() > 1 && operation.getBlock() != -1)
                 refuse("only version 1 has blocks; put the operation in a kernel");
               return operation_of(operation, names, operators);
             });
  decode_all(
      "condition", from.getConditions(), most_parts, graph.conditions,
      [](file::Condition::Reader condition) {
        return ir::Condition{string_of(condition.getAtLeastZero()), string_of(condition.getText())};
      });
  mark_kernels(graph);
  // Until `make_kernels_of_blocks`, the group holds the block.
  for (ir::Operation& operation : graph.operations) {
    if (operation.group >= 0 && operation.in_kernel)
      refuse("an operation has both a block and a kernel");
    operation.in_kernel = operation.in_kernel || operation.group >= 0;
  }
  return graph;
}

void make_kernels_of_blocks(ir::Graph& graph) {
  const auto has_block = [](const ir::Operation& operation) { return operation.group >= 0; };
  if (std::ranges::none_of(graph.operations, has_block)) return;
  const std::vector<bool> cuts = possible_cuts(graph, usage_of(graph));
  std::vector<ir::Operation> before = std::exchange(graph.operations, {});
  for (std::size_t first = 0, last = 1; first < before.size(); first = last++) {
    while (last < before.size() && (!cuts[last] || (has_block(before[last]) &&
                                                    before[last].group == before[last - 1].group)))
      ++last;
    const std::span block = std::span(before).subspan(first, last - first);
    const bool wraps = std::ranges::any_of(block, has_block);
    if (wraps) graph.operations.push_back({.kind = Kind::kernel});
    for (const ir::Operation& operation : block)
      graph.operations.emplace_back(operation).group = -1;
    if (wraps) graph.operations.push_back({.kind = Kind::end});
  }
  mark_kernels(graph);
  check(graph);
}

}  // namespace plait
