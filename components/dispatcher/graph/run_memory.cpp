#include "components/dispatcher/graph/run_memory.hpp"

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/kernel.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {
namespace {

/// Nothing writes an input or a constant.
std::byte* writable(const void* data) { return static_cast<std::byte*>(const_cast<void*>(data)); }

std::size_t staged_bytes(ConstBuffer buffer) { return (bytes_of(buffer) + 255) / 256 * 256; }

}  // namespace

RunMemory::RunMemory(const BoundGraph& graph)
    : graph_(graph),
      registers_(graph.formulas.register_count()),
      addresses_(graph.graph->storages.size()),
      other_copies_(graph.program.steps.empty() ? 0 : addresses_.size()),
      arguments_(graph.arguments.size()) {
  for (const auto& [storage, packed] : graph.constants)
    addresses_[storage] = writable(packed.get());
}

void RunMemory::bind(std::span<const std::int64_t> sizes, std::span<const ConstBuffer> inputs,
                     std::span<const Buffer> outputs) {
  sizes_.assign(sizes.begin(), sizes.end());
  graph_.formulas.begin(sizes, registers_.data());
  buffers_.assign(inputs.begin(), inputs.end());
  buffers_.insert(buffers_.end(), outputs.begin(), outputs.end());
  input_count_ = inputs.size();
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i].device != DeviceId::cpu && buffers_[i].device != graph_.setting.device_id)
      ir::refuse(
          fmt::format("the buffer of {} lies on another device than the graph is compiled for",
                      describe_storage(*graph_.graph, graph_.ports[i])));
    if (buffers_[i].device == DeviceId::cpu) continue;
    graph_.setting.device.check(buffers_[i]);
    // A card would end its context at the first load.
    if (buffers_[i].device == DeviceId::cuda && buffers_[i].count > 0 &&
        reinterpret_cast<std::uintptr_t>(buffers_[i].data) % size_of(buffers_[i].type) != 0)
      ir::refuse(
          fmt::format("the buffer of {} lies on a card, so it must be aligned to its elements",
                      describe_storage(*graph_.graph, graph_.ports[i])));
  }
}

bool RunMemory::is_staged(ConstBuffer buffer) const {
  const GraphSetting& setting = graph_.setting;
  return buffer.device != setting.device_id && !setting.device.is_host() && buffer.count > 0;
}

bool RunMemory::has_staged() const {
  return std::ranges::any_of(buffers_, [this](ConstBuffer buffer) { return is_staged(buffer); });
}

std::size_t RunMemory::workspace_bytes() const {
  std::size_t bytes = registers_[graph_.memory.workspace_bytes];
  for (const ConstBuffer buffer : buffers_) bytes += is_staged(buffer) ? staged_bytes(buffer) : 0;
  return bytes;
}

void RunMemory::acquire() {
  const GraphSetting& setting = graph_.setting;
  const std::size_t bytes = workspace_bytes();
  try {
    if (bytes > 0) workspace_ = setting.workspaces->take(bytes);
  } catch (const Error& error) {
    throw Error(error.kind(),
                fmt::format("this run of the graph needs a workspace of {} bytes for its "
                            "intermediate results; make its tensors smaller: {}",
                            bytes, error.what()));
  }
  setting.device.discard(workspace_.data(), bytes);
  lay_out(workspace_.data());
}

void RunMemory::lay_out(std::byte* workspace) {
  for (const auto& [storage, offset] : graph_.memory.places)
    addresses_[storage] = workspace + registers_[offset];
  for (const auto& [storage, offset] : graph_.memory.second_places)
    other_copies_[storage] = {workspace + registers_[offset]};
  copies_in.clear();
  copies_out.clear();
  std::byte* room = workspace + registers_[graph_.memory.workspace_bytes];
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const ConstBuffer buffer = buffers_[i];
    addresses_[graph_.ports[i]] = is_staged(buffer) ? room : writable(buffer.data);
    if (!is_staged(buffer)) continue;
    // An output goes in too, since what the graph does not write must stay.
    copies_in.push_back({room, buffer.data, bytes_of(buffer)});
    if (i >= input_count_) copies_out.push_back({writable(buffer.data), room, bytes_of(buffer)});
    room += staged_bytes(buffer);
  }
  for (std::size_t i = 0; i < arguments_.size(); ++i)
    arguments_[i] = addresses_[graph_.arguments[i]];
}

void RunMemory::check_inside(const BoundGraph::Operand& operand, std::uint32_t stage) const {
  if (registers_[operand.room] < 0 && count_of(operand) > 0)
    refuse_beyond_batch(*graph_.graph, graph_.order.stages[stage][0], operand.tensor);
}

void RunMemory::check_operands(const BoundGraph::TaskStage& task) const {
  task.task->check_rows(rows_of(task.input));
  check_inside(task.input, task.stage);
  check_inside(task.output, task.stage);
  for (const BoundGraph::Operand& other : task.others) check_inside(other, task.stage);
}

OtherOperands RunMemory::other_operands_of(const BoundGraph::TaskStage& task) const {
  OtherOperands buffers;
  for (std::size_t i = 0; i < task.others.size(); ++i) buffers[i] = buffer_of(task.others[i]);
  return buffers;
}

Buffer RunMemory::buffer_of(const BoundGraph::Operand& operand) const {
  const std::size_t count = count_of(operand);
  return {addresses_[operand.storage] +
              (count == 0 ? 0 : registers_[operand.first] * size_of(operand.type)),
          count, operand.type, ForeignType::none, graph_.setting.device_id};
}

}  // namespace plait
