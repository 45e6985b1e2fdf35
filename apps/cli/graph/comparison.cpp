#include "apps/cli/graph/comparison.hpp"

#include <fmt/format.h>

#include <cmath>
#include <random>

#include "apps/cli/graph/port_arrays.hpp"
#include "apps/library/graph/graph_state.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/inference.hpp"

namespace plait {
namespace {

using Arrays = std::vector<npy::Array>;

/// In elements that the interpreter reads or writes, each in about 30 ns.
constexpr double most_steps = 1e8;
constexpr double multiply_adds_per_step = 25;

ir::Graph with_shapes(const Graph& graph) {
  ir::Graph copy = detail::Access::state(graph).graph();
  if (std::ranges::any_of(copy.storages, &ir::Storage::unknown)) infer_all(copy);
  return copy;
}

double count_steps(const ir::Graph& graph) {
  const auto volume = [](const Shape& shape) { return static_cast<double>(ir::volume_of(shape)); };
  double steps = 0;
  for (const ir::Storage& storage : graph.storages)
    steps += storage.space == ir::Space::ddr && !storage.alias ? volume(storage.shape) : 0;
  for (const ir::Operation& operation : graph.operations) {
    const double written = volume(box_written(graph, operation).shape);
    steps += 2 * written;
    for (std::size_t i = 0; i < operation.inputs.size(); ++i)
      steps += volume(box_read(graph, operation, i).shape);
    if (operation.kind != ir::Kind::matmul && !operation.multiplies()) continue;
    const Shape& left = graph.tensors[operation.inputs[0]].shape;
    steps += written * static_cast<double>(left.end()[operation.transposed[0] ? -2 : -1]) /
             multiply_adds_per_step;
  }
  return steps;
}

/// The rows that every gather's table has, if there is a gather.
std::optional<std::int64_t> index_limit(const ir::Graph& graph) {
  std::optional<std::int64_t> limit;
  for (const ir::Operation& operation : graph.operations) {
    if (operation.kind == ir::Kind::gather)
      limit = std::min(limit.value_or(INT32_MAX), graph.tensors[operation.inputs[0]].shape[0]);
  }
  return limit;
}

/// As a share of an output's largest value. Passes may drop or move roundings, and reorder sums.
double tolerance_for(const ir::Graph& graph) {
  const auto uses = [&](DataType type) {
    return std::ranges::count(graph.storages, type, &ir::Storage::type) > 0;
  };
  if (uses(DataType::bf16)) return 0x1p-5;
  if (uses(DataType::fp16)) return 0x1p-8;
  return uses(DataType::fp32) ? 0x1p-14 : 0x1p-40;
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
Arrays interpret(const Graph& graph, Dice dice) {
  Arrays inputs = dice.fill(graph.inputs());
  Arrays outputs = dice.fill(graph.outputs());
  graph.interpret(buffers_of<ConstBuffer>(inputs), buffers_of<Buffer>(outputs));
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

Comparison compare_values(const Graph& before, const Graph& after, std::uint32_t seed,
                          bool patient) {
  const std::vector<Port> ports = before.outputs();
  if (ports.empty()) return {.skipped = "the graph has no outputs"};
  const ir::Graph original = with_shapes(before);
  const double steps = count_steps(original) + count_steps(with_shapes(after));
  if (!patient && steps > most_steps)
    return {.skipped = fmt::format("the interpreter would take {:.1e} steps, and the limit is "
                                   "{:.0e}; --compare always has none",
                                   steps, most_steps)};
  Dice dice(seed, index_limit(original), false);
  Arrays expected;
  try {
    expected = interpret(before, dice);
    // A NaN from the root or logarithm of a negative number would hide all that follows it.
    if (!std::ranges::all_of(expected, is_finite)) {
      dice = Dice(seed, index_limit(original), true);
      expected = interpret(before, dice);
    }
  } catch (const Error& error) {
    return {.skipped = fmt::format("the graph does not run on seeded inputs: {}", error.what())};
  }
  const Arrays actual = interpret(after, dice);
  Comparison result;
  for (std::size_t i = 0; i < ports.size(); ++i)
    compare(ports[i], expected[i], actual.at(i), tolerance_for(original), result);
  return result;
}

}  // namespace plait
