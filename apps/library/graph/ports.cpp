#include "apps/library/graph/ports.hpp"

#include <fmt/format.h>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using ir::refuse;
using ir::Role;

bool overlap(ConstBuffer first, ConstBuffer second) {
  const auto start = [](ConstBuffer buffer) {
    return reinterpret_cast<std::uintptr_t>(buffer.data);
  };
  const auto end = [&](ConstBuffer buffer) { return start(buffer) + bytes_of(buffer); };
  return first.count > 0 && second.count > 0 && start(first) < end(second) &&
         start(second) < end(first);
}

}  // namespace

Ports::Ports(const ir::Graph& graph) : largest_batch_(graph.largest_batch()) {
  const std::vector<ir::Usage> usage = usage_of(graph);
  for (const ir::StorageId id : graph.ports(Role::input))
    inputs_.push_back({&graph.storages[id], stored_shape(graph.storages[id]), false});
  for (const ir::StorageId id : graph.ports(Role::output)) {
    const ir::Usage& use = usage[id];
    const bool accumulates = use.writes > 0 && (use.first_read <= use.first_write ||
                                                graph.operations[use.first_write].reads_output());
    outputs_.push_back({&graph.storages[id], stored_shape(graph.storages[id]), accumulates});
  }
}

std::vector<Port> Ports::describe(Role role, std::optional<std::int64_t> batch) const {
  if (batch) check_batch(*batch);
  std::vector<Port> ports;
  for (const Entry& entry : role == Role::input ? inputs_ : outputs_) {
    Port& port = ports.emplace_back(Port{entry.storage->name, entry.storage->type, entry.shape,
                                         entry.storage->rows.has_value(), entry.accumulates});
    if (port.batched) port.shape[0] = entry.rows_at(batch.value_or(largest_batch_));
  }
  return ports;
}

void Ports::check_batch(std::int64_t batch) const {
  if (batch < 0 || batch > largest_batch_)
    refuse(
        fmt::format("the batch is {}, but the graph was built for 0 to {}", batch, largest_batch_));
}

void Ports::check_buffer(const Entry& port, ConstBuffer buffer, std::int64_t batch) {
  const ir::Storage& storage = *port.storage;
  const std::string_view role = ir::role_names[static_cast<std::size_t>(storage.role)];
  const std::int64_t count =
      storage.rows ? port.rows_at(batch) * port.row_elements() : ir::volume_of(port.shape);
  if (buffer.type != storage.type || std::cmp_not_equal(buffer.count, count)) {
    refuse(fmt::format("the {} \"{}\" takes {} {} ({}{}), but its buffer has {} {}", role,
                       storage.name, count, name_of(storage.type), ir::describe(port.shape),
                       storage.rows ? fmt::format(" at a batch of {}", batch) : "", buffer.count,
                       name_of(buffer.type)));
  }
  // An input may lie anywhere, as weights do that are mapped from a file.
  const std::size_t alignment = storage.role == Role::input ? 1 : size_of(buffer.type);
  if (count > 0 &&
      (buffer.data == nullptr || reinterpret_cast<std::uintptr_t>(buffer.data) % alignment != 0))
    refuse(fmt::format("the buffer of the {} \"{}\" is null, or not aligned to its elements", role,
                       storage.name));
}

std::int64_t Ports::check(std::span<const ConstBuffer> inputs,
                          std::span<const Buffer> outputs) const {
  if (inputs.size() != inputs_.size() || outputs.size() != outputs_.size()) {
    refuse(fmt::format("the graph has {} inputs and {} outputs, but got buffers for {} and {}",
                       inputs_.size(), outputs_.size(), inputs.size(), outputs.size()));
  }
  const auto batched = std::ranges::find_if(
      inputs_, [](const Entry& input) { return input.storage->rows.has_value(); });
  const std::int64_t batch =
      batched == inputs_.end() ? 0
                               : static_cast<std::int64_t>(inputs[batched - inputs_.begin()].count /
                                                           batched->row_elements());
  check_batch(batch);
  for (std::size_t i = 0; i < inputs.size(); ++i) check_buffer(inputs_[i], inputs[i], batch);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    check_buffer(outputs_[i], outputs[i], batch);
    const auto overlaps = [&](ConstBuffer other) { return overlap(outputs[i], other); };
    if (std::ranges::any_of(inputs, overlaps) || std::ranges::any_of(outputs.first(i), overlaps))
      refuse(fmt::format("the buffer of the output \"{}\" overlaps another",
                         outputs_[i].storage->name));
  }
  return batch;
}

}  // namespace plait
