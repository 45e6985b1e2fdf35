#include "apps/python/core/graph_call.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "apps/python/core/card.hpp"
#include "apps/python/core/errors.hpp"
#include "apps/python/core/gil.hpp"
#include "apps/python/core/graph_arguments.hpp"
#include "apps/python/core/runtime.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

Shape shape_at(const Port& port, std::span<const SizeValue> sizes) {
  for (const Size& extent : port.sizes) {
    for (const std::string_view name : extent.names()) {
      if (std::ranges::count(sizes, name, &SizeValue::name) == 0)
        refuse_type("no array tells the size \"" + std::string(name) + "\"; give it as a keyword");
    }
  }
  Shape shape = port.sizes.with(sizes);
  // The run refuses a negative extent, and says why.
  for (std::int64_t& extent : shape) extent = std::max<std::int64_t>(extent, 0);
  if (port.batched && port.shape[0] >= 0) shape[0] = std::min(shape[0], port.shape[0]);
  return shape;
}

/// A quick look, for a call that has a value for each size.
bool has_shape_of(const Port& port, const Array& array, std::span<const SizeValue> sizes) {
  return !port.batched && std::ranges::equal(port.sizes, array.shape, {},
                                             [&](const Size& extent) { return extent.at(sizes); });
}

std::vector<std::string> titles_of(const std::vector<Port>& ports, const std::string& role) {
  std::vector<std::string> titles;
  titles.reserve(ports.size());
  for (const Port& port : ports) titles.push_back("the " + role + " \"" + port.name + '"');
  return titles;
}

/// The objects that are given for the inputs, or for the outputs.
class Given {
 public:
  Given(const std::vector<Port>& ports, const std::vector<std::string>& titles, std::string role)
      : objects(ports.size()), ports_(ports), titles_(titles), role_(std::move(role)) {}

  void take_in_order(nb::handle sequence) {
    const nb::tuple items(sequence);
    if (items.size() > ports_.size())
      refuse_type("got " + std::to_string(items.size()) + " arrays, but " + listing());
    for (std::size_t i = 0, port = 0; i < items.size(); ++i) {
      while (port + 1 < ports_.size() && ports_[port].is_state) ++port;
      objects[std::min(port++, ports_.size() - 1)] = items[i];
    }
  }

  [[nodiscard]] bool has(const std::string& name) const {
    return std::ranges::count(ports_, name, &Port::name) > 0;
  }

  void take(nb::handle key, nb::handle array) {
    const auto port = std::ranges::find(ports_, text_of(key), &Port::name);
    if (port == ports_.end())
      refuse_type("there is no " + role_ + " " + quoted(key) + "; " + listing());
    take_at(port - ports_.begin(), array);
  }

  void take_at(std::size_t index, nb::handle array) {
    if (objects[index].is_valid()) refuse_type(title(index) + " is given twice");
    objects[index] = nb::borrow(array);
  }

  /// Refuses another dtype than the port's, and another shape than `shape`.
  void check(std::size_t index, const Array& array, const std::vector<SizeValue>& sizes,
             bool has_all_sizes) const {
    const DataType type = ports_[index].type;
    if (type_of(array, title(index).c_str()) != type)
      refuse_type(title(index) + " is " + array.element.name() + ", but the graph takes " +
                  dtype_name(type));
    const Port& port = ports_[index];
    if (has_all_sizes && has_shape_of(port, array, sizes)) return;
    if (array.shape.size() != port.sizes.size())
      refuse_shape(index, array, port.batched ? tuple_of(port.shape) : tuple_of(port.sizes), "");
    const Shape shape = shape_at(port, sizes);
    if (array.shape == shape) return;
    const bool is_first_batched = std::ranges::find_if(ports_, &Port::batched) ==
                                  ports_.begin() + static_cast<std::ptrdiff_t>(index);
    const std::string remark =
        !port.batched ? (shape == port.shape ? "" : ", which is " + quoted(tuple_of(port.sizes)))
        : role_ != "input" ? ""
        : is_first_batched ? ", or fewer rows"
                           : ", for the batch of the inputs before it";
    refuse_shape(index, array, tuple_of(shape), remark);
  }

  [[nodiscard]] const std::string& title(std::size_t index) const { return titles_[index]; }

  std::vector<nb::object> objects;

 private:
  [[noreturn]] void refuse_shape(std::size_t index, const Array& array, const nb::tuple& shape,
                                 const std::string& remark) const {
    refuse_value(title(index) + " has the shape " + quoted(tuple_of(array.shape)) +
                 ", but the graph takes " + quoted(shape) + remark);
  }

  [[nodiscard]] std::string listing() const {
    std::string names;
    for (const Port& port : ports_) names += (names.empty() ? "\"" : ", \"") + port.name + '"';
    return "the graph's " + role_ + "s are: " + (names.empty() ? "none" : names);
  }

  const std::vector<Port>& ports_;
  const std::vector<std::string>& titles_;
  std::string role_;
};

nb::object zeros_for(const Port& port, const Shape& shape) {
  const std::string name = dtype_name(port.type);
  nb::object dtype = nb::cast(name);
  try {
    if (traits_of(port.type).npy_code.empty())
      dtype = nb::module_::import_("ml_dtypes").attr(name.c_str());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ImportError)) throw;
    refuse_type("NumPy has no " + name + " for the output \"" + port.name +
                "\"; install ml_dtypes, or give an array as out");
  }
  return nb::module_::import_("numpy").attr("zeros")(tuple_of(shape), dtype);
}

/// The bytes of the host's array of bools, in which any but 0 is true; of another array, none.
std::span<std::uint8_t> bools_of(const Array& array) {
  if (array.element.kind != Element::Kind::boolean || array.card) return {};
  return {static_cast<std::uint8_t*>(array.data), array.count};
}

void make_zeros_and_ones(std::span<std::uint8_t> bools) {
  for (std::uint8_t& truth : bools) truth = truth != 0 ? 1 : 0;
}

/// The graph takes bools for uint8, so it gets a copy of those that have other bytes than 0 and 1.
ConstBuffer numbers_of(const Array& array, std::vector<std::vector<std::uint8_t>>& copies) {
  const std::span bools = bools_of(array);
  if (std::accumulate(bools.begin(), bools.end(), std::uint8_t{0}, std::bit_or()) <= 1)
    return array.buffer();
  make_zeros_and_ones(copies.emplace_back(bools.begin(), bools.end()));
  return copies.back();
}

void take_outputs(Given& outputs, nb::handle out) {
  if (nb::isinstance<nb::dict>(out)) {
    for (const auto [name, array] : nb::borrow<nb::dict>(out)) outputs.take(name, array);
  } else if (nb::isinstance<nb::tuple>(out) || nb::isinstance<nb::list>(out)) {
    outputs.take_in_order(out);
  } else if (!out.is_none()) {
    outputs.take_in_order(nb::make_tuple(out));
  }
}

}  // namespace

GraphCall::GraphCall(const Graph& graph)
    : inputs_(graph.inputs()),
      outputs_(graph.outputs()),
      size_names_(graph.size_names()),
      input_titles_(titles_of(inputs_, "input")),
      output_titles_(titles_of(outputs_, "output")) {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i].is_state) states_.emplace(outputs_[i].name, i);
  }
}

void GraphCall::find_missing_sizes(std::span<const Port> ports,
                                   std::span<const std::optional<Array>> arrays,
                                   std::vector<SizeValue>& sizes) const {
  for (std::size_t before = SIZE_MAX; std::exchange(before, sizes.size()) != sizes.size();) {
    for (std::size_t i = 0; i < ports.size() && sizes.size() < size_names_.size(); ++i) {
      if (arrays[i]) find_sizes(ports.subspan(i, 1), {&arrays[i]->shape, 1}, sizes);
    }
  }
}

nb::object GraphCall::operator()(const nb::args& arrays, const nb::kwargs& keywords,
                                 const Run& run) {
  Given inputs(inputs_, input_titles_, "input");
  Given outputs(outputs_, output_titles_, "output");
  Arguments arguments;
  std::vector<SizeValue>& sizes = arguments.sizes;
  inputs.take_in_order(arrays);
  for (const auto [key, value] : keywords) {
    const std::string name = text_of(key);
    if (name == "out") {
      take_outputs(outputs, value);
    } else if (const auto state = states_.find(name); state != states_.end()) {
      outputs.take_at(state->second, value);
    } else if (const auto size = std::ranges::find(size_names_, name);
               size != size_names_.end() && !inputs.has(name)) {
      sizes.push_back({*size, size_from(value, name.c_str()).value()});
    } else {
      inputs.take(key, value);
    }
  }

  nb::handle first_on_card;
  const auto note_place = [&](nb::handle object, const Array& array) {
    if (array.card && !arguments.card) first_on_card = object;
    join_card(arguments.card, array.card);
  };
  std::vector<std::optional<Array>> read(inputs_.size());
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs.objects[i].is_valid()) refuse_type(inputs.title(i) + " is missing");
    read[i].emplace(borrow_array(inputs.objects[i], Use::read, inputs.title(i).c_str()));
    note_place(inputs.objects[i], *read[i]);
  }
  find_missing_sizes(inputs_, read, sizes);
  std::vector<std::optional<Array>> written(outputs_.size());
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (!outputs.objects[i].is_valid() || outputs.objects[i].is_none()) {
      if (outputs_[i].is_state)
        refuse_type("the state \"" + outputs_[i].name + "\" is missing; give it by name");
      continue;
    }
    written[i].emplace(borrow_array(outputs.objects[i], Use::write, outputs.title(i).c_str()));
    note_place(outputs.objects[i], *written[i]);
  }
  find_missing_sizes(outputs_, written, sizes);
  const bool has_all_sizes = sizes.size() == size_names_.size();

  std::vector<std::vector<std::uint8_t>> copies;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    inputs.check(i, *read[i], sizes, has_all_sizes);
    arguments.inputs.push_back(numbers_of(*read[i], copies));
  }
  // The runtime takes its card from the first buffer that it sees, and not from a new one.
  for (const std::optional<Array>& array : written) {
    if (array && array->card) process_runtime().check(array->buffer());
  }
  for (const std::optional<Array>& array : read) {
    if (array->card) process_runtime().check(array->buffer());
  }
  nb::list results;
  arguments.outputs.reserve(outputs_.size());
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    nb::object& object = outputs.objects[i];
    if (!written[i]) {
      const Shape shape = shape_at(outputs_[i], sizes);
      object = arguments.card ? array_beside(first_on_card, *arguments.card, outputs_[i], shape)
                              : zeros_for(outputs_[i], shape);
      written[i].emplace(borrow_array(object, Use::write, outputs.title(i).c_str()));
    }
    outputs.check(i, *written[i], sizes, has_all_sizes);
    arguments.outputs.push_back(written[i]->buffer());
    if (!outputs_[i].is_state) results.append(object);
  }

  without_gil([&] {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i].accumulates) make_zeros_and_ones(bools_of(*written[i]));
    }
    run(arguments);
    for (const auto& array : written) make_zeros_and_ones(bools_of(*array));
  });
  return results.size() == 1 ? nb::object(results[0]) : nb::object(nb::tuple(results));
}

void GraphCall::at(std::span<const std::uintptr_t> addresses, std::span<const std::int64_t> values,
                   std::optional<CudaStream> stream, const Run& run) {
  if (addresses.size() != inputs_.size() + outputs_.size() || values.size() != size_names_.size())
    refuse_value("got " + std::to_string(addresses.size()) + " addresses and " +
                 std::to_string(values.size()) + " sizes, but the graph has " +
                 std::to_string(inputs_.size() + outputs_.size()) + " ports and " +
                 std::to_string(size_names_.size()) + " sizes");
  Arguments arguments;
  if (stream) arguments.card = {.stream = *stream, .is_of_torch = true};
  std::vector<SizeValue>& sizes = arguments.sizes;
  sizes.reserve(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) sizes.push_back({size_names_[i], values[i]});
  auto address = addresses.begin();
  const auto next_buffer = [&](const Port& port) {
    std::size_t count = 1;
    for (const Size& extent : port.sizes) count *= extent.at(sizes);
    return Buffer(std::bit_cast<void*>(*address++), count, port.type, ForeignType::none,
                  stream ? DeviceId::cuda : DeviceId::cpu);
  };
  arguments.inputs.reserve(inputs_.size());
  arguments.outputs.reserve(outputs_.size());
  for (const Port& port : inputs_) arguments.inputs.emplace_back(next_buffer(port));
  for (const Port& port : outputs_) arguments.outputs.push_back(next_buffer(port));
  without_gil([&] { run(arguments); });
}

}  // namespace plait::python
