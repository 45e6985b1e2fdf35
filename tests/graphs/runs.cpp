#include "tests/graphs/runs.hpp"

#include <cmath>
#include <deque>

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

Buffers::Buffers(const Graph& graph, const Values& values) : names_(graph.size_names()) {
  for (const std::string& name : names_) {
    const auto given = std::ranges::find(values, name, &SizeValue::name);
    const auto batched = [&] {
      const std::vector<Port> ports = graph.inputs();
      return std::ranges::find_if(ports, &Port::batched)->shape[0];
    };
    sizes.push_back({name, given != values.end() ? given->value : batched()});
  }
  const auto make = [this](const Port& port) {
    const std::size_t count = ir::volume_of(port.sizes.with(sizes));
    const Buffer buffer(memory_.emplace_back(count * size_of(port.type)).data(), count, port.type);
    fill(buffer, 1000 + memory_.size());
    return buffer;
  };
  for (const Port& port : graph.inputs()) inputs.emplace_back(make(port));
  for (const Port& port : graph.outputs()) outputs.push_back(make(port));
}

void Buffers::reset() {
  for (std::size_t i = 0; i < outputs.size(); ++i) fill(outputs[i], i);
}

Buffers& Buffers::interpret(const Graph& graph) {
  reset();
  graph.interpret(inputs, outputs, sizes);
  return *this;
}

Buffers& Buffers::run(CompiledGraph& compiled) {
  reset();
  compiled.run(inputs, outputs, sizes);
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
                                    double tolerance, const std::vector<Values>& runs) {
  std::deque<Buffers> expected;
  for (const Values& values : runs) expected.emplace_back(graph, values).interpret(graph);
  for (CompileOptions how = options; const std::string_view device : devices) {
    how.device = device;
    CompiledGraph compiled(shared_runtime(), graph, how);
    const auto try_once = [&](const Buffers& wanted) {
      try {
        return Buffers(graph, wanted.sizes).run(compiled).agree_with(wanted, tolerance);
      } catch (const std::exception& error) {
        return testing::AssertionFailure() << error.what();
      }
    };
    // The reference's runs leave nothing behind for the next.
    for (std::size_t run = 0; run < (device == "reference" ? 1 : 2) * runs.size(); ++run) {
      const Buffers& wanted = expected[run % runs.size()];
      auto result = try_once(wanted);
      if (result) continue;
      for (const auto& [name, value] : wanted.sizes) result << ", " << name << " = " << value;
      return result << " in run " << run << " on " << device << " of\n"
                    << graph.text() << "which became\n"
                    << compiled.graph().text().substr(0, 6000);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace plait::kit
