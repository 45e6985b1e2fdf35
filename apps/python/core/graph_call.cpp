#include "apps/python/core/graph_call.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "apps/python/core/errors.hpp"
#include "apps/python/core/gil.hpp"
#include "apps/python/core/graph_arguments.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

/// The objects that are given for the inputs, or for the outputs.
class Given {
 public:
  Given(const std::vector<Port>& ports, std::string role)
      : objects(ports.size()), ports_(ports), role_(std::move(role)) {}

  void take_in_order(nb::handle sequence) {
    const nb::tuple items(sequence);
    if (items.size() > ports_.size())
      refuse_type("got " + std::to_string(items.size()) + " arrays, but " + listing());
    for (std::size_t i = 0; i < items.size(); ++i) objects[i] = items[i];
  }

  void take(nb::handle key, nb::handle array) {
    const auto port = std::ranges::find(ports_, nb::cast<std::string>(nb::str(key)), &Port::name);
    if (port == ports_.end())
      refuse_type("there is no " + role_ + " " + quoted(key) + "; " + listing());
    const std::size_t index = port - ports_.begin();
    if (objects[index].is_valid()) refuse_type(title(index) + " is given twice");
    objects[index] = nb::borrow(array);
  }

  /// Refuses another dtype than the port's, and another shape than `shape`.
  void check(std::size_t index, const Array& array, const Shape& shape, const char* remark) const {
    const DataType type = ports_[index].type;
    if (type_of(array, title(index).c_str()) != type)
      refuse_type(title(index) + " is " + array.element.name() + ", but the graph takes " +
                  dtype_name(type));
    if (array.shape != shape)
      refuse_value(title(index) + " has the shape " + quoted(tuple_of(array.shape)) +
                   ", but the graph takes " + quoted(tuple_of(shape)) + remark);
  }

  [[nodiscard]] std::string title(std::size_t index) const {
    return "the " + role_ + " \"" + ports_[index].name + '"';
  }

  std::vector<nb::object> objects;

 private:
  [[nodiscard]] std::string listing() const {
    std::string names;
    for (const Port& port : ports_) names += (names.empty() ? "\"" : ", \"") + port.name + '"';
    return "the graph's " + role_ + "s are: " + (names.empty() ? "none" : names);
  }

  const std::vector<Port>& ports_;
  std::string role_;
};

nb::object zeros_for(const Port& port) {
  nb::object dtype = nb::cast(dtype_name(port.type));
  try {
    if (port.type == DataType::bf16) dtype = nb::module_::import_("ml_dtypes").attr("bfloat16");
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ImportError)) throw;
    refuse_type("NumPy has no bfloat16 for the output \"" + port.name +
                "\"; install ml_dtypes, or give an array as out");
  }
  return nb::module_::import_("numpy").attr("zeros")(tuple_of(port.shape), dtype);
}

/// The bytes of an array of bools, in which any but 0 is true; of another array, none.
std::span<std::uint8_t> bools_of(const Array& array) {
  if (array.element.kind != Element::Kind::boolean) return {};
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

const std::vector<Port>& GraphCall::outputs_at(std::optional<std::int64_t> batch) {
  const auto known = outputs_.find(batch);
  return known != outputs_.end() ? known->second
                                 : outputs_.emplace(batch, graph_.outputs(batch)).first->second;
}

nb::object GraphCall::operator()(const nb::args& arrays, const nb::kwargs& keywords,
                                 const Run& run) {
  Given inputs(inputs_, "input");
  inputs.take_in_order(arrays);
  nb::handle out = nb::none();
  for (const auto [name, array] : keywords) {
    if (PyUnicode_CompareWithASCIIString(name.ptr(), "out") == 0) {
      out = array;
    } else {
      inputs.take(name, array);
    }
  }

  std::vector<Array> borrowed;
  std::vector<std::vector<std::uint8_t>> copies;
  std::vector<ConstBuffer> input_buffers;
  std::optional<std::int64_t> batch;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs.objects[i].is_valid()) refuse_type(inputs.title(i) + " is missing");
    const Array& array =
        borrowed.emplace_back(borrow_array(inputs.objects[i], Use::read, inputs.title(i).c_str()));
    Shape shape = inputs_[i].shape;
    const char* remark = "";
    if (inputs_[i].batched) {
      remark = batch ? ", for the batch of the inputs before it" : ", or fewer rows";
      if (!batch && !array.shape.empty()) batch = std::min(array.shape[0], shape[0]);
      shape[0] = batch.value_or(shape[0]);
    }
    inputs.check(i, array, shape, remark);
    input_buffers.push_back(numbers_of(array, copies));
  }

  const std::vector<Port>& ports = outputs_at(batch);
  Given outputs(ports, "output");
  take_outputs(outputs, out);
  std::vector<Buffer> output_buffers;
  nb::list results;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    nb::object& object = outputs.objects[i];
    if (!object.is_valid() || object.is_none()) object = zeros_for(ports[i]);
    const Array& array =
        borrowed.emplace_back(borrow_array(object, Use::write, outputs.title(i).c_str()));
    outputs.check(i, array, ports[i].shape, "");
    output_buffers.push_back(array.buffer());
    results.append(object);
  }

  without_gil([&] {
    const std::span written = std::span(borrowed).last(ports.size());
    for (std::size_t i = 0; i < ports.size(); ++i) {
      if (ports[i].accumulates) make_zeros_and_ones(bools_of(written[i]));
    }
    run(input_buffers, output_buffers);
    for (const Array& array : written) make_zeros_and_ones(bools_of(array));
  });
  return ports.size() == 1 ? outputs.objects[0] : nb::object(nb::tuple(results));
}

void GraphCall::at(std::span<const std::uintptr_t> addresses, const Run& run) {
  const std::vector<Port>& outputs = outputs_at(std::nullopt);
  if (addresses.size() != inputs_.size() + outputs.size())
    refuse_value("got " + std::to_string(addresses.size()) + " addresses, but the graph has " +
                 std::to_string(inputs_.size() + outputs.size()) + " ports");
  auto address = addresses.begin();
  const auto next_buffer = [&](const Port& port) {
    return Buffer(
        std::bit_cast<void*>(*address++),
        std::reduce(port.shape.begin(), port.shape.end(), std::size_t{1}, std::multiplies<>()),
        port.type);
  };
  std::vector<ConstBuffer> input_buffers;
  std::vector<Buffer> output_buffers;
  input_buffers.reserve(inputs_.size());
  output_buffers.reserve(outputs.size());
  for (const Port& port : inputs_) input_buffers.emplace_back(next_buffer(port));
  for (const Port& port : outputs) output_buffers.push_back(next_buffer(port));
  without_gil([&] { run(input_buffers, output_buffers); });
}

}  // namespace plait::python
