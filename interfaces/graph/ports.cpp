#include "interfaces/graph/ports.hpp"

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

bool buffers_overlap(ConstBuffer first, ConstBuffer second) {
  const auto start = [](ConstBuffer buffer) {
    return reinterpret_cast<std::uintptr_t>(buffer.data);
  };
  const auto end = [&](ConstBuffer buffer) { return start(buffer) + bytes_of(buffer); };
  return first.count > 0 && second.count > 0 && start(first) < end(second) &&
         start(second) < end(first);
}

const SizeValue* value_named(std::span<const SizeValue> values, std::string_view name) {
  const auto found = std::ranges::find(values, name, &SizeValue::name);
  return found == values.end() ? nullptr : &*found;
}

/// As in `batch = 2, tokens = 7`.
std::string describe_values(std::span<const SizeValue> values) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : values) parts.push_back(fmt::format("{} = {}", name, value));
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

bool solve(const Size& size, std::int64_t wanted, std::vector<SizeValue>& known) {
  std::string_view unknown;
  bool has_several = false;
  const auto look = [&](const ir::Atom& atom) {
    if (atom.text == unknown || value_named(known, atom.text) != nullptr) return;
    has_several = !unknown.empty();
    unknown = atom.text;
  };
  ir::for_each_leaf(size, std::cref(look));
  if (unknown.empty() || has_several) return false;
  known.push_back({unknown});
  const auto at = [&](std::int64_t value) {
    known.back().value = value;
    return size.at(known);
  };
  const std::int64_t slope = (Size(at(1)) - at(0)).value();
  if (slope == 0 || Size(at(2)) - at(1) != slope) {
    known.pop_back();
    return false;
  }
  known.back().value = Size::max((Size(wanted) - at(0)) / slope, 0).value();
  return true;
}

Ports::Ports(const ir::Graph& graph)
    : names_(graph.size_names()),
      formulas_(names_),
      conditions_(graph, formulas_),
      largest_batch_(graph.largest_batch()) {
  const std::vector<ir::Usage> usage = usage_of(graph);
  for (const ir::Role role : {ir::Role::input, ir::Role::output}) {
    for (const ir::StorageId id : graph.ports(role)) {
      const ir::Storage& storage = graph.storages[id];
      const ir::Usage& use = usage[id];
      Port port{
          .name = storage.name,
          .type = storage.type,
          .shape = {},
          .batched = storage.rows.has_value(),
          .accumulates = storage.is_state ||
                         (use.writes > 0 && (use.first_read <= use.first_write ||
                                             graph.operations[use.first_write].reads_output())),
          .is_state = storage.is_state,
          .sizes = buffer_shape(storage)};
      const ir::Formulas::Register place = formulas_.add(ir::volume_of(port.sizes));
      if (role == ir::Role::input && storage.rows) port.sizes[0] = *storage.rows;
      const Size count = ir::volume_of(port.sizes);
      (role == ir::Role::input ? inputs_ : outputs_)
          .push_back({std::move(port), role, count, place});
    }
  }
}

std::vector<Port> Ports::describe(ir::Role role, std::optional<std::int64_t> batch) const {
  if (batch) check_batch(*batch);
  const std::array values{SizeValue{ir::batch_name, batch.value_or(largest_batch_)}};
  std::vector<Port> ports;
  for (const Entry& entry : role == ir::Role::input ? inputs_ : outputs_) {
    Port& port = ports.emplace_back(entry.port);
    for (const Size& extent : port.sizes) {
      const bool is_known = extent.is_constant() ||
                            (largest_batch_ > 0 && extent.names() == std::vector{values[0].name});
      port.shape.push_back(is_known ? extent.at(values) : -1);
    }
  }
  return ports;
}

void Ports::check_batch(std::int64_t batch) const {
  ir::require(batch >= 0 && batch <= largest_batch_,
              "the batch is {}, but the graph was built for 0 to {}", batch, largest_batch_);
}

void Ports::find_sizes(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
                       Findings& found) const {
  for (std::size_t before = SIZE_MAX;
       found.known.size() < names_.size() &&
       std::exchange(before, found.known.size()) != found.known.size();) {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      solve(inputs_[i].count, static_cast<std::int64_t>(inputs[i].count), found.known);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      solve(outputs_[i].count, static_cast<std::int64_t>(outputs[i].count), found.known);
  }
  found.sizes.clear();
  for (const std::string& name : names_) {
    const SizeValue* value = value_named(found.known, name);
    ir::require(value != nullptr, "the buffers do not tell the size \"{}\"; give its value", name);
    if (largest_batch_ > 0 && name == ir::batch_name) check_batch(value->value);
    found.sizes.push_back(value->value);
  }
}

void Ports::check_sizes(Findings& found) const {
  found.registers.resize(formulas_.register_count());
  try {
    formulas_.begin(found.sizes, found.registers.data());
    if (const std::string* text = conditions_.unmet(found.registers)) ir::refuse(*text);
  } catch (const Error& error) {
    ir::refuse(fmt::format("the graph cannot run with {}: {}", describe_values(found.known),
                           error.what()));
  }
}

void Ports::check_buffer(const Entry& entry, ConstBuffer buffer, const Findings& found) {
  const Port& port = entry.port;
  const std::string_view role = ir::role_names[static_cast<std::size_t>(entry.role)];
  const std::int64_t count = found.registers[entry.place];
  if (buffer.type != port.type || std::cmp_not_equal(buffer.count, count)) {
    ir::refuse(
        fmt::format("the {} \"{}\" takes {} {} ({}{}), but its buffer has {} {}", role, port.name,
                    count, name_of(port.type), ir::describe(port.sizes.with(found.known)),
                    ir::is_constant(port.sizes) ? "" : " with " + describe_values(found.known),
                    buffer.count, name_of(buffer.type)));
  }
  // An input may lie anywhere, as weights do that are mapped from a file.
  const std::size_t alignment = entry.role == ir::Role::input ? 1 : size_of(buffer.type);
  ir::require(count == 0 || (buffer.data != nullptr &&
                             reinterpret_cast<std::uintptr_t>(buffer.data) % alignment == 0),
              "the buffer of the {} \"{}\" is null, or not aligned to its elements", role,
              port.name);
}

void Ports::check(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
                  std::span<const SizeValue> given, Findings& found) const {
  ir::require(inputs.size() == inputs_.size() && outputs.size() == outputs_.size(),
              "the graph has {} inputs and {} outputs, but got buffers for {} and {}",
              inputs_.size(), outputs_.size(), inputs.size(), outputs.size());
  found.known.clear();
  found.known.reserve(names_.size());
  for (const auto& [name, value] : given) {
    if (!std::ranges::binary_search(names_, name, std::less<>())) {
      ir::refuse(fmt::format("the graph has no size \"{}\"; it has {}", name,
                             names_.empty() ? "none" : fmt::to_string(fmt::join(names_, ", "))));
    }
    ir::require(value >= 0, "the size \"{}\" is {}, but must not be negative", name, value);
    ir::require(value_named(found.known, name) == nullptr, "the size \"{}\" is given twice", name);
    found.known.push_back({name, value});
  }
  find_sizes(inputs, outputs, found);
  check_sizes(found);
  for (std::size_t i = 0; i < inputs.size(); ++i) check_buffer(inputs_[i], inputs[i], found);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    check_buffer(outputs_[i], outputs[i], found);
    const auto overlaps = [&](ConstBuffer other) { return buffers_overlap(outputs[i], other); };
    ir::require(
        std::ranges::none_of(inputs, overlaps) && std::ranges::none_of(outputs.first(i), overlaps),
        "the buffer of the output \"{}\" overlaps another", outputs_[i].port.name);
  }
}

}  // namespace plait
