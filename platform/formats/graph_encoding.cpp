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

void encode_part(const ir::Extent& extent, file::Extent::Builder into) {
  into.setPerBatch(extent.per_batch);
  into.setShift(extent.shift);
}

void encode_constant(const std::vector<std::byte>& data, DataType type,
                     file::Storage::Builder into) {
  if (data.size() > most_constant_bytes)
    refuse(fmt::format("a constant has {} bytes; the limit is {}, so make it an input", data.size(),
                       most_constant_bytes));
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
    into.setShape(list_of(storage.shape));
  }
  if (storage.space != ir::Space::ddr) into.setSpace(capnp_text_of(ir::name_of(storage.space)));
  if (storage.rows) encode_part(*storage.rows, into.initRows());
  into.setNz(storage.nz);
  if (storage.alias) {
    auto alias = into.initAlias();
    alias.setStorage(static_cast<std::int32_t>(storage.alias->root));
    alias.setOffset(storage.alias->offset);
    alias.setStrides(list_of(storage.alias->strides));
  }
  if (storage.role == ir::Role::constant) encode_constant(*storage.data, storage.type, into);
}

void encode_tensors(const ir::Graph& graph, file::Graph::Builder into) {
  bool are_implied = graph.tensors.size() == graph.storages.size();
  for (ir::TensorId id = 0; are_implied && id < graph.tensors.size(); ++id)
    are_implied =
        graph.tensors[id].storage == id && graph.is_whole(id) && graph.tensors[id].valid.empty();
  if (are_implied) return;
  auto list = into.initTensors(graph.tensors.size());
  for (ir::TensorId id = 0; id < graph.tensors.size(); ++id) {
    const ir::Tensor& tensor = graph.tensors[id];
    list[id].setStorage(static_cast<std::int32_t>(tensor.storage));
    if (!graph.is_whole(id)) list[id].setShape(list_of(tensor.shape));
    if (tensor.offset != Shape(tensor.shape.size())) list[id].setOffset(list_of(tensor.offset));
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
}

void encode_part(const ir::Operation& operation, file::Operation::Builder into) {
  into.setOp(capnp_text_of(operation.collective ? "collective" : ir::name_of(operation)));
  if (operation.collective) encode_part(*operation.collective, into.initCollective());
  if (!operation.inputs.empty()) into.setInputs(list_of(operation.inputs));
  into.setOutputs(list_of(operation.outputs));
  if (has_function(operation.kind))
    into.setFunction(capnp_text_of(traits_of(operation.function).name));
  if (operation.offset) into.setOffset(list_of(*operation.offset));
  if (!operation.axes.empty()) into.setAxes(list_of(operation.axes));
  into.setKeepAxes(operation.keep_axes);
  into.setEpsilon(operation.epsilon);
  into.setTransposeLeft(operation.transposed[0]);
  into.setTransposeRight(operation.transposed[1]);
  into.setAtomic(operation.atomic);
  into.setNzMask(operation.nz_mask);
  into.setIsNz(choice_of(operation.is_nz));
  into.setOuter(operation.outer);
  into.setInner(operation.inner);
  if (!operation.wishes.cube.empty()) into.setCubeTile(list_of(operation.wishes.cube));
  if (!operation.wishes.vector.empty()) into.setVectorTile(list_of(operation.wishes.vector));
  into.setSplitK(choice_of(operation.wishes.split_k));
  into.setBlock(operation.block);
}

}  // namespace

void encode(const ir::Graph& graph, file::Graph::Builder into) {
  check_count("storages", graph.storages.size(), most_parts);
  check_count("tensors", graph.tensors.size(), most_parts);
  check_count("operations", graph.operations.size(), ir::most_operations);
  into.setVersion(graph_file_version);
  auto storages = into.initStorages(graph.storages.size());
  for (unsigned i = 0; i < storages.size(); ++i) encode_part(graph.storages[i], storages[i]);
  encode_tensors(graph, into);
  auto operations = into.initOperations(graph.operations.size());
  for (unsigned i = 0; i < operations.size(); ++i) encode_part(graph.operations[i], operations[i]);
}

}  // namespace plait
