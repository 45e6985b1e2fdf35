#include <fmt/format.h>

#include <cmath>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/collectives.hpp"
#include "platform/formats/graph_message.hpp"
#include "platform/formats/json_document.hpp"

namespace plait {
namespace {

using ir::Kind;
using ir::refuse;

/// A constant of up to so many elements is saved as numbers, for people to read.
constexpr std::size_t most_spelt_values = 16;

template <class T>
kj::ArrayPtr<const T> list_of(const std::vector<T>& values) {
  return {values.data(), values.size()};
}

/// Cap'n Proto wants a zero after the text, which our literals and strings have.
capnp::Text::Reader capnp_text_of(std::string_view text) { return {text.data(), text.size()}; }

file::Choice choice_of(std::optional<bool> wish) {
  return !wish ? file::Choice::OPEN : *wish ? file::Choice::YES : file::Choice::NO;
}

void encode_part(const Size& extent, file::Extent::Builder into) {
  const std::int64_t shift = detail::SizeParts::constant_of(extent);
  const std::optional<Size> per_batch =
      ir::exact_quotient(extent - shift, ir::size_named(ir::batch_name));
  if (!per_batch || !per_batch->is_constant() || per_batch->value() < 0)
    return into.setSize(extent.text());
  into.setPerBatch(per_batch->value());
  into.setShift(shift);
}

/// As numbers if it can, and otherwise as texts.
template <class Builder>
void encode_sizes(const Sizes& sizes, Builder into,
                  capnp::List<std::int64_t>::Builder (Builder::*init_numbers)(unsigned),
                  capnp::List<capnp::Text>::Builder (Builder::*init_texts)(unsigned)) {
  if (ir::is_constant(sizes)) {
    auto list = (into.*init_numbers)(sizes.size());
    for (unsigned i = 0; i < sizes.size(); ++i) list.set(i, sizes[i].value());
  } else {
    auto list = (into.*init_texts)(sizes.size());
    for (unsigned i = 0; i < sizes.size(); ++i) list.set(i, sizes[i].text());
  }
}

void encode_part(const ir::Invocation& call, file::Operation::Builder into) {
  using Into = file::Attribute::Builder;
  if (has_own_keys(call.callee->name)) {
    for (const auto& [name, value] : call.attributes) {
      if (name == "axes") into.setAxes(list_of(ir::values_of(call.sizes(name))));
      if (name == "axis") into.setAxes(list_of(Shape{call.size(name).value()}));
      if (name == "keep_axes") into.setKeepAxes(call.size(name) != 0);
      if (name == "epsilon") into.setEpsilon(call.number(name));
    }
    return;
  }
  auto list = into.initAttributes(call.attributes.size());
  for (unsigned i = 0; const auto& [name, value] : call.attributes) {
    Into attribute = list[i++];
    attribute.setName(name);
    if (const auto* size = std::get_if<Size>(&value)) attribute.setSize(size->text());
    if (const auto* number = std::get_if<double>(&value)) attribute.setNumber(*number);
    if (const auto* sizes = std::get_if<Sizes>(&value))
      encode_sizes(*sizes, attribute, &Into::initList, &Into::initListSizes);
  }
}

void encode_constant(std::span<const std::byte> data, DataType type, file::Storage::Builder into) {
  if (data.size() > most_constant_bytes)
    refuse(fmt::format("a constant has {} bytes; the limit is {}, so save it with a weights file",
                       data.size(), most_constant_bytes));
  std::vector<double> values;
  const std::size_t count = data.size() / size_of(type);
  for (std::size_t i = 0; i < count && count <= most_spelt_values; ++i) {
    const double value = convert(load(&data[i * size_of(type)], type), type, DataType::fp64).real;
    if (std::isfinite(value) && element_for(value, type)) values.push_back(value);
  }
  if (values.size() == count) return into.setValues(list_of(values));
  into.setData({reinterpret_cast<const kj::byte*>(data.data()), data.size()});
}

void encode_part(const ir::Storage& storage, file::Storage::Builder into) {
  if (!storage.name.empty()) into.setName(capnp_text_of(storage.name));
  if (storage.role != ir::Role::internal)
    into.setRole(capnp_text_of(ir::role_names[static_cast<std::size_t>(storage.role)]));
  if (!storage.unknown) {
    into.setType(capnp_text_of(name_of(storage.type)));
    encode_sizes(storage.shape, into, &file::Storage::Builder::initShape,
                 &file::Storage::Builder::initShapeSizes);
  }
  if (storage.space != ir::Space::ddr) into.setSpace(capnp_text_of(ir::name_of(storage.space)));
  if (storage.rows) encode_part(*storage.rows, into.initRows());
  into.setNz(storage.nz);
  into.setState(storage.is_state);
  if (storage.alias) {
    auto alias = into.initAlias();
    alias.setStorage(static_cast<std::int32_t>(storage.alias->root));
    alias.setWindow(storage.alias->is_window);
    const Size& offset = storage.alias->offset;
    offset.is_constant() ? alias.setOffset(offset.value()) : alias.setStart(offset.text());
    encode_sizes(storage.alias->strides, alias, &file::Alias::Builder::initStrides,
                 &file::Alias::Builder::initStridesSizes);
  }
}

void encode_tensors(const ir::Graph& graph, file::Graph::Builder into) {
  using Into = file::Tensor::Builder;
  bool are_implied = graph.tensors.size() == graph.storages.size();
  for (ir::TensorId id = 0; are_implied && id < graph.tensors.size(); ++id)
    are_implied =
        graph.tensors[id].storage == id && graph.is_whole(id) && graph.tensors[id].valid.empty();
  if (are_implied) return;
  auto list = into.initTensors(graph.tensors.size());
  for (ir::TensorId id = 0; id < graph.tensors.size(); ++id) {
    const ir::Tensor& tensor = graph.tensors[id];
    list[id].setStorage(static_cast<std::int32_t>(tensor.storage));
    if (!graph.is_whole(id))
      encode_sizes(tensor.shape, list[id], &Into::initShape, &Into::initShapeSizes);
    if (std::ranges::count(tensor.offset, Size()) != std::ssize(tensor.offset))
      encode_sizes(tensor.offset, list[id], &Into::initOffset, &Into::initOffsetSizes);
    if (tensor.valid.empty()) continue;
    auto valid = list[id].initValid(tensor.valid.size());
    for (unsigned axis = 0; axis < valid.size(); ++axis)
      encode_part(tensor.valid[axis], valid[axis]);
  }
}

void encode_part(const ir::CollectiveNode& node, file::Collective::Builder into) {
  into.setKind(capnp_text_of(node.kind_name()));
  if (node.group != "world") into.setGroup(capnp_text_of(node.group));
  if (!node.name.empty()) into.setName(capnp_text_of(node.name));
  if (node.reduction != Op::sum) into.setReduction(capnp_text_of(name_of(node.reduction)));
  into.setRanks(node.ranks);
  into.setRank(node.rank);
  into.setTag(node.tag);
  if (!node.send_rows.empty()) into.setSendRows(list_of(node.send_rows));
  if (!node.receive_rows.empty()) into.setReceiveRows(list_of(node.receive_rows));
  into.setFusion(static_cast<int>(node.fusion));
  into.setFusionId(node.fusion_id);
  into.setBucket(node.bucket);
  into.setExperts(node.experts);
  if (!node.unfused_because.empty()) into.setUnfusedBecause(capnp_text_of(node.unfused_because));
  if (!node.members.empty()) {
    auto members = into.initMembers(node.members.size());
    for (unsigned i = 0; i < members.size(); ++i) members.set(i, capnp_text_of(node.members[i]));
    into.setDigest(node.digest);
  }
}

void encode_part(const ir::Operation& operation, file::Operation::Builder into) {
  using Into = file::Operation::Builder;
  into.setOp(capnp_text_of(operation.collective ? "collective" : ir::name_of(operation)));
  if (operation.collective) encode_part(*operation.collective, into.initCollective());
  if (!operation.inputs.empty()) into.setInputs(list_of(operation.inputs));
  if (!operation.outputs.empty()) into.setOutputs(list_of(operation.outputs));
  if (has_function(operation.kind))
    into.setFunction(capnp_text_of(traits_of(operation.function).name));
  if (operation.offset)
    encode_sizes(*operation.offset, into, &Into::initOffset, &Into::initOffsetSizes);
  if (!operation.sizes.empty())
    encode_sizes(operation.sizes, into, &Into::initSizes, &Into::initSizesSizes);
  into.setVariable(operation.variable);
  if (!operation.axes.empty()) into.setAxes(list_of(operation.axes));
  into.setKeepAxes(operation.keep_axes);
  if (operation.call) encode_part(*operation.call, into);
  into.setTransposeLeft(operation.transposed[0]);
  into.setTransposeRight(operation.transposed[1]);
  into.setAtomic(operation.atomic);
  into.setNzMask(operation.nz_mask);
  into.setIsNz(choice_of(operation.is_nz));
  // With names, `cube_attributes` finds them again.
  if (operation.outer.is_constant() && operation.inner.is_constant()) {
    into.setOuter(operation.outer.value());
    into.setInner(operation.inner.value());
  }
  if (!operation.wishes.cube.empty()) into.setCubeTile(list_of(operation.wishes.cube));
  if (!operation.wishes.vector.empty()) into.setVectorTile(list_of(operation.wishes.vector));
  into.setSplitK(choice_of(operation.wishes.split_k));
  if (!operation.label.empty()) into.setLabel(operation.label);
  if (!operation.line.empty()) into.setLine(operation.line);
  if (!operation.text.empty()) into.setText(operation.text);
  into.setOnPieces(operation.on_pieces);
}

/// Other graphs keep version 2, so that an earlier Plait can open them.
bool needs_version_3(const ir::Operation& operation) {
  const ir::CollectiveNode* node = operation.collective.get();
  return node != nullptr &&
         (node->is_for_experts() || !node->members.empty() || !node->unfused_because.empty());
}

}  // namespace

void encode(const ir::Graph& graph, const WeightsLayout* weights, file::Graph::Builder into) {
  check_count("storages", graph.storages.size(), most_parts);
  check_count("tensors", graph.tensors.size(), most_parts);
  check_count("operations", graph.operations.size(), ir::most_operations);
  into.setVersion(std::ranges::any_of(graph.operations, needs_version_3) ? 3 : 2);
  auto storages = into.initStorages(graph.storages.size());
  for (unsigned i = 0; i < storages.size(); ++i) {
    const ir::Storage& storage = graph.storages[i];
    encode_part(storage, storages[i]);
    if (weights != nullptr && weights->offset_of(i) > 0) {
      storages[i].setWeightsOffset(weights->offset_of(i));
    } else if (storage.role == ir::Role::constant) {
      encode_constant(*storage.data, storage.type, storages[i]);
    }
  }
  encode_tensors(graph, into);
  auto operations = into.initOperations(graph.operations.size());
  for (unsigned i = 0; i < operations.size(); ++i) encode_part(graph.operations[i], operations[i]);
  if (graph.conditions.empty()) return;
  auto conditions = into.initConditions(graph.conditions.size());
  for (unsigned i = 0; i < conditions.size(); ++i) {
    conditions[i].setAtLeastZero(graph.conditions[i].at_least_zero.text());
    conditions[i].setText(graph.conditions[i].text);
  }
}

}  // namespace plait
