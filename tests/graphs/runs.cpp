#include "tests/graphs/runs.hpp"

#include <cmath>

#include "interfaces/graph/elementwise.hpp"
#include "interfaces/graph/shape.hpp"
#include "tests/support/dice.hpp"

namespace plait::kit {
namespace {

void fill(Buffer buffer, std::uint64_t seed) {
  Dice dice(seed);
  for (std::size_t i = 0; i < buffer.count; ++i)
    store(static_cast<std::byte*>(buffer.data) + (i * size_of(buffer.type)), buffer.type,
          {(dice.below(255) - 127) / 128.0, dice.below(4)});
}

Number element(Buffer buffer, std::size_t index) {
  return load(static_cast<std::byte*>(buffer.data) + (index * size_of(buffer.type)), buffer.type);
}

}  // namespace

Buffers::Buffers(const Graph& graph, std::optional<std::int64_t> batch) {
  const auto make = [this](const Port& port) {
    const std::size_t count = ir::volume_of(port.shape);
    const Buffer buffer(memory_.emplace_back(count * size_of(port.type)).data(), count, port.type);
    fill(buffer, 1000 + memory_.size());
    return buffer;
  };
  for (const Port& port : graph.inputs(batch)) inputs.emplace_back(make(port));
  for (const Port& port : graph.outputs(batch)) outputs.push_back(make(port));
}

void Buffers::reset() {
  for (std::size_t i = 0; i < outputs.size(); ++i) fill(outputs[i], i);
}

Buffers& Buffers::interpret(const Graph& graph) {
  reset();
  graph.interpret(inputs, outputs);
  return *this;
}

Buffers& Buffers::run(CompiledGraph& compiled) {
  reset();
  compiled.run(inputs, outputs);
  return *this;
}

testing::AssertionResult Buffers::agree_with(const Buffers& expected, double tolerance) const {
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    double largest = 1;
    for (std::size_t i = 0; i < outputs[port].count; ++i) {
      const double size = std::abs(element(expected.outputs[port], i).real);
      if (std::isfinite(size)) largest = std::max(largest, size);
    }
    for (std::size_t i = 0; i < outputs[port].count; ++i) {
      const Number got = element(outputs[port], i);
      const Number want = element(expected.outputs[port], i);
      const bool is_close = got.real == want.real ||
                            std::abs(got.real - want.real) <= tolerance * largest ||
                            (std::isnan(got.real) && std::isnan(want.real));
      if (got.whole != want.whole || !is_close) {
        return testing::AssertionFailure() << "element " << i << " of output " << port << " is "
                                           << got.real + static_cast<double>(got.whole) << ", not "
                                           << want.real + static_cast<double>(want.whole);
      }
    }
  }
  return testing::AssertionSuccess();
}

const Runtime& shared_runtime() {
  static const Runtime runtime({.device_threads = 3});
  return runtime;
}

testing::AssertionResult runs_right(const Graph& graph, const CompileOptions& options,
                                    double tolerance, std::optional<std::int64_t> batch) {
  CompiledGraph compiled(shared_runtime(), graph, options);
  Buffers expected(graph, batch);
  expected.interpret(graph);
  Buffers actual(graph, batch);
  const auto try_once = [&] {
    try {
      return actual.run(compiled).agree_with(expected, tolerance);
    } catch (const std::exception& error) {
      return testing::AssertionFailure() << error.what();
    }
  };
  for (int run = 0; run < 2; ++run) {
    if (auto result = try_once(); !result)
      return result << " in run " << run << " of\n"
                    << graph.text() << "which became\n"
                    << compiled.graph().text().substr(0, 6000);
  }
  return testing::AssertionSuccess();
}

}  // namespace plait::kit
