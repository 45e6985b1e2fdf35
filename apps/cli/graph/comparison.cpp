#include "apps/cli/graph/comparison.hpp"

#include <fmt/format.h>

#include <cmath>
#include <random>

#include "apps/cli/graph/port_arrays.hpp"
#include "apps/library/graph/graph_state.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/operator.hpp"

namespace plait {
namespace {

using Arrays = std::vector<npy::Array>;

/// In elements that the interpreter reads or writes, each in about 30 ns.
constexpr double most_steps = 1e8;
constexpr double multiply_adds_per_step = 25;
constexpr double steps_per_operation = 100;

ir::Graph with_shapes(const Graph& graph) {
  ir::Graph copy = detail::Access::state(graph).graph();
  if (std::ranges::any_of(copy.storages, &ir::Storage::unknown)) infer_all(copy);
  return copy;
}

/// A kernel's variables count as 0.
std::int64_t value_at(const Size& size, std::span<const SizeValue> sizes) {
  return ir::evaluate(size, [&](const ir::Atom& atom) {
    return atom.is_variable() ? 0 : Size(atom.text).at(sizes);
  });
}

double count_steps(const ir::Graph& graph, std::span<const SizeValue> sizes) {
  const auto volume = [&](const Sizes& shape) {
    double elements = 1;
    for (const Size& extent : shape)
      elements *= static_cast<double>(std::max<std::int64_t>(value_at(extent, sizes), 0));
    return elements;
  };
  double steps = 0;
  for (const ir::Storage& storage : graph.storages)
    steps += storage.space == ir::Space::ddr && !storage.alias ? volume(storage.shape) : 0;
  std::vector<double> trips{1};
  for (const ir::Operation& operation : graph.operations) {
    if (operation.opens())
      trips.push_back(trips.back() *
                      (operation.kind == ir::Kind::when ? 1 : volume(operation.sizes)));
    if (operation.kind == ir::Kind::end) trips.pop_back();
    double own = steps_per_operation;
    for (std::size_t i = 0; i < operation.outputs.size(); ++i)
      own += 2 * volume(box_written(graph, operation, i).shape);
    for (std::size_t i = 0; i < operation.inputs.size(); ++i)
      own += volume(box_read(graph, operation, i).shape);
    if (operation.kind == ir::Kind::matmul || operation.multiplies()) {
      const Size& depth =
          graph.tensors[operation.inputs[0]].shape.end()[operation.transposed[0] ? -2 : -1];
      own += volume(box_written(graph, operation).shape) * volume({depth}) / multiply_adds_per_step;
    }
    steps += trips.back() * own;
  }
  return steps;
}

/// The extent that every indexed axis has, if there is one.
std::optional<std::int64_t> index_limit(const ir::Graph& graph, std::span<const SizeValue> sizes) {
  constexpr std::array<std::string_view, 7> indexing{"gather",  "gather_along", "take_along_axis",
                                                     "scatter", "scatter_add",  "scatter_along",
                                                     "put"};
  std::optional<std::int64_t> limit;
  for (const ir::Operation& operation : graph.operations) {
    if (name_of(operation) == "gather_gradient")
      limit = std::min(limit.value_or(INT32_MAX), value_at(operation.call->size("rows"), sizes));
    if (std::ranges::count(indexing, name_of(operation)) == 0 || operation.is_collective())
      continue;
    const ir::Form form = graph.form_of(operation.inputs[0]);
    const std::int64_t axis = operation.call ? operation.call->axis("axis", form.shape.size())
                              : operation.is_along_axis() ? operation.axes[0]
                                                          : 0;
    limit = std::min(limit.value_or(INT32_MAX), value_at(form.shape[axis], sizes));
  }
  return limit;
}

/// As a share of an output's largest value. Passes may drop or move roundings, and reorder sums.
double tolerance_for(const ir::Graph& graph) {
  double tolerance = 0x1p-40;
  for (const ir::Storage& storage : graph.storages) {
    if (storage.type == DataType::fp32) tolerance = std::max(tolerance, 0x1p-14);
    if (!is_half(storage.type)) continue;
    const TypeTraits& traits = traits_of(storage.type);
    const double ulp = std::ldexp(1.0, 1 + traits.exponent_bits - traits.bits);
    tolerance = std::max(tolerance, std::min(4 * ulp, 0.5));
  }
  return tolerance;
}

/// Small numbers that every type holds exactly.
class Dice {
 public:
  Dice(std::uint32_t seed, std::optional<std::int64_t> indices, bool positive)
      : engine_(seed), indices_(indices), positive_(positive) {}

  Arrays fill(const std::vector<Port>& ports) {
    Arrays arrays;
    for (const Port& port : ports) {
      npy::Array& array = arrays.emplace_back(zeros_for(port));
      for (std::size_t i = 0, count = array.count(); i < count; ++i)
        set_element(array, i, draw(port.type));
    }
    return arrays;
  }

 private:
  std::int64_t below(std::int64_t end) { return static_cast<std::int64_t>(engine_() % end); }

  Number draw(DataType type) {
    if (is_float(type))
      return {static_cast<double>(positive_ ? below(64) + 16 : below(129) - 64) / 64};
    if (indices_ && (type == DataType::int32 || type == DataType::int64))
      return {.whole = below(std::max<std::int64_t>(*indices_, 1))};
    return {.whole = positive_ || !is_signed(type) ? below(4) : below(9) - 4};
  }

  std::mt19937_64 engine_;
  std::optional<std::int64_t> indices_;
  bool positive_;
};

/// The outputs are filled too, since a graph may add to them or leave parts alone.
Arrays interpret(const Graph& graph, Dice dice, std::vector<SizeValue> sizes) {
  const std::vector<std::string> names = graph.size_names();
  std::erase_if(sizes,
                [&](const SizeValue& size) { return std::ranges::count(names, size.name) == 0; });
  Arrays inputs = dice.fill(at_sizes(graph.inputs(), sizes));
  Arrays outputs = dice.fill(at_sizes(graph.outputs(), sizes));
  graph.interpret(buffers_of<ConstBuffer>(inputs), buffers_of<Buffer>(outputs), sizes);
  return outputs;
}

bool is_finite(const npy::Array& array) {
  for (std::size_t i = 0, count = array.count(); i < count; ++i) {
    if (!std::isfinite(element_of(array, i).real)) return false;
  }
  return true;
}

void compare(const Port& port, const npy::Array& expected, const npy::Array& actual,
             double tolerance, Comparison& result) {
  const std::size_t count = expected.count();
  // An output that is small because its terms cancel still has their errors, and the inputs are
  // near 1.
  double largest = 1;
  for (std::size_t i = 0; i < count; ++i) {
    const double size = std::abs(element_of(expected, i).real);
    if (std::isfinite(size)) largest = std::max(largest, size);
  }
  const auto show = [&](Number number) {
    return is_float(port.type) ? fmt::to_string(number.real) : fmt::to_string(number.whole);
  };
  result.compared += count;
  for (std::size_t i = 0; i < count; ++i) {
    const Number was = element_of(expected, i);
    const Number is = element_of(actual, i);
    if (was.whole == is.whole &&
        (was.real == is.real || (std::isnan(was.real) && std::isnan(is.real)) ||
         std::abs(was.real - is.real) <= tolerance * largest))
      continue;
    if (result.wrong++ == 0)
      result.first_wrong =
          fmt::format("element {} of \"{}\" was {}, and is {}", i, port.name, show(was), show(is));
  }
}

}  // namespace

Comparison compare_values(const Graph& before, const Graph& after, std::uint32_t seed, bool patient,
                          std::vector<SizeValue> sizes) {
  const std::vector<Port> ports = before.outputs();
  if (ports.empty()) return {.skipped = "the graph has no outputs"};
  const ir::Graph original = with_shapes(before);
  // Odd, so that tiles are ragged, and each another, so that a mix-up shows.
  const std::vector<std::string> names = original.size_names();
  for (const SizeValue& given : sizes) {
    if (std::ranges::count(names, given.name) == 0)
      ir::refuse(fmt::format("the graph has no size \"{}\"", given.name));
  }
  for (std::int64_t usual = 5; const std::string& name : names) {
    const bool is_batch = name == ir::batch_name && original.largest_batch() > 0;
    if (std::ranges::count(sizes, name, &SizeValue::name) == 0)
      sizes.push_back({name, is_batch ? original.largest_batch() : usual});
    usual += 2;
  }
  const double steps = count_steps(original, sizes) + count_steps(with_shapes(after), sizes);
  if (!patient && steps > most_steps)
    return {.skipped = fmt::format("the interpreter would take {:.1e} steps, and the limit is "
                                   "{:.0e}; --compare always has none",
                                   steps, most_steps)};
  Dice dice(seed, index_limit(original, sizes), false);
  Arrays expected;
  try {
    expected = interpret(before, dice, sizes);
    // A NaN from the root or logarithm of a negative number would hide all that follows it.
    if (!std::ranges::all_of(expected, is_finite)) {
      dice = Dice(seed, index_limit(original, sizes), true);
      expected = interpret(before, dice, sizes);
    }
  } catch (const Error& error) {
    return {.skipped = fmt::format("the graph does not run on seeded inputs: {}", error.what())};
  }
  const Arrays actual = interpret(after, dice, sizes);
  Comparison result;
  for (std::size_t i = 0; i < ports.size(); ++i)
    compare(ports[i], expected[i], actual.at(i), tolerance_for(original), result);
  return result;
}

}  // namespace plait
