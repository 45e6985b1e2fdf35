#include "apps/kit/conformance/port_values.hpp"

#include <fmt/format.h>

#include <cmath>

#include "apps/kit/conformance/check.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/elementwise.hpp"
#include "interfaces/graph/shape.hpp"

namespace plait::kit {

PortValues::PortValues(const Graph& graph, std::span<const SizeValue> sizes) {
  const auto seeded = [&](const Port& port) {
    const std::size_t count = ir::volume_of(port.sizes.with(sizes));
    std::vector<std::byte>& bytes = memory_.emplace_back(count * size_of(port.type));
    for (std::size_t i = 0; i < count; ++i) {
      const auto number =
          static_cast<std::int64_t>(((i * 73) + (memory_.size() * 29) + (i / 11)) % 129);
      store(&bytes[i * size_of(port.type)], port.type,
            {(static_cast<double>(number) / 64) - 1, number % 4});
    }
    return Buffer(bytes.data(), count, port.type);
  };
  for (const Port& port : graph.inputs()) inputs.emplace_back(seeded(port));
  for (const Port& port : graph.outputs()) outputs.push_back(seeded(port));
}

void PortValues::require_near(const PortValues& wanted, std::string_view graph) const {
  const auto element = [](Buffer buffer, std::size_t i) {
    return load(static_cast<std::byte*>(buffer.data) + (i * size_of(buffer.type)), buffer.type);
  };
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    double largest = 1;
    for (std::size_t i = 0; i < outputs[port].count; ++i) {
      const double size = std::abs(element(wanted.outputs[port], i).real);
      if (std::isfinite(size)) largest = std::max(largest, size);
    }
    const double tolerance = largest * (is_half(outputs[port].type) ? 2e-2 : 1e-4);
    for (std::size_t i = 0; i < outputs[port].count; ++i) {
      const Number got = element(outputs[port], i);
      const Number want = element(wanted.outputs[port], i);
      const bool is_near = got.real == want.real || std::abs(got.real - want.real) <= tolerance ||
                           (std::isnan(got.real) && std::isnan(want.real));
      if (is_near && got.whole == want.whole) continue;
      require(false, fmt::format("{} as element {} of output {} of {}, not {}",
                                 want.real + static_cast<double>(want.whole), i, port, graph,
                                 got.real + static_cast<double>(got.whole)));
    }
  }
}

void require_runs_as_interpreted(const Runtime& runtime, const Graph& graph,
                                 const CompileOptions& how, std::string_view title) {
  CompiledGraph compiled(runtime, graph, how);
  const std::vector<std::string> names = graph.size_names();
  for (std::size_t run = 0; run < 2 + names.size(); ++run) {
    std::vector<SizeValue> sizes;
    std::string full_title(title);
    for (std::size_t i = 0; i < names.size(); ++i) {
      constexpr std::array odd{23, 71, 5, 3};
      sizes.push_back({names[i], run == 1 ? 1 : run == 2 + i ? 0 : odd.at(i % odd.size())});
      full_title += fmt::format(", {} = {}", names[i], sizes[i].value);
    }
    PortValues wanted(graph, sizes);
    graph.interpret(wanted.inputs, wanted.outputs, sizes);
    PortValues got(graph, sizes);
    compiled.run(got.inputs, got.outputs, sizes);
    got.require_near(wanted, full_title);
  }
}

}  // namespace plait::kit
