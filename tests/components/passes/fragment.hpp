#pragma once

#include <set>
#include <string>

#include "apps/kit/expectations.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/check.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/printing.hpp"
#include "interfaces/graph/scopes.hpp"
#include "platform/devices/reference/interpreter.hpp"

namespace plait::kit {

inline std::ptrdiff_t count(const ir::Graph& graph, ir::Kind kind) {
  return std::ranges::count(graph.operations, kind, &ir::Operation::kind);
}

/// All outputs' bytes. The ports start with small whole numbers, so that no sum depends on its
/// order.
inline std::vector<std::vector<std::byte>> values_of(const ir::Graph& graph) {
  std::vector<std::vector<std::byte>> memory;
  std::vector<ConstBuffer> inputs;
  std::vector<Buffer> outputs;
  for (const ir::Role role : {ir::Role::input, ir::Role::output}) {
    for (const ir::StorageId port : graph.ports(role)) {
      const DataType type = graph.storages[port].type;
      std::vector<std::byte>& bytes = memory.emplace_back(bytes_of(graph.storages[port]).value());
      const Buffer buffer(bytes.data(), bytes.size() / size_of(type), type);
      for (std::size_t i = 0; i < buffer.count; ++i) {
        const auto number = static_cast<std::int64_t>((i * i + 3 * i + memory.size()) % 13 % 3) - 1;
        store(&bytes[i * size_of(type)], type, {static_cast<double>(number), number});
      }
      role == ir::Role::input ? void(inputs.emplace_back(buffer)) : outputs.push_back(buffer);
    }
  }
  interpret(graph, {}, inputs, outputs);
  memory.erase(memory.begin(), memory.begin() + std::ssize(inputs));
  return memory;
}

/// A graph that is built by hand, for one pass.
struct Fragment {
  using Id = ir::TensorId;

  Id tensor(const Shape& shape, ir::Space space = ir::Space::ddr) {
    return graph.add_tensor({type, shape}, space);
  }
  Id input(const Shape& shape) { return port(shape, ir::Role::input); }
  Id output(const Shape& shape) { return port(shape, ir::Role::output); }
  Id port(const Shape& shape, ir::Role role) {
    const Id id = tensor(shape);
    graph.storage_of(id).role = role;
    graph.storage_of(id).name = std::to_string(id);
    return id;
  }

  Id add(ir::Operation operation, Id to) {
    operation.outputs = {to};
    graph.operations.push_back(std::move(operation));
    return to;
  }
  Id copy(ir::Kind kind, Id from, Id to, const Shape& offset = {0, 0}) {
    return add({.kind = kind, .inputs = {from}, .offset = offset}, to);
  }
  Id view(Id from, const Shape& shape, const Shape& offset = {0, 0},
          ir::Space space = ir::Space::ddr) {
    return copy(ir::Kind::view, from, tensor(shape, space), offset);
  }
  Id assemble(Id from, Id to, const Shape& offset = {0, 0}) {
    return copy(ir::Kind::assemble, from, to, offset);
  }
  Id copy_in(Id from) {
    return copy(ir::Kind::copy_in, from, tensor(shape_of(from), ir::Space::l1));
  }

  /// From two operands in L1 to a result in DDR.
  Id matmul(Id left, Id right, std::uint8_t nz_mask = 0, ir::Role role = ir::Role::internal) {
    const Id a =
        add({.kind = ir::Kind::to_l0, .inputs = {left}}, tensor(shape_of(left), ir::Space::l0a));
    const Id b =
        add({.kind = ir::Kind::to_l0, .inputs = {right}}, tensor(shape_of(right), ir::Space::l0b));
    const Shape shape{shape_of(left)[0], shape_of(right)[1]};
    const Id sums = add({.kind = ir::Kind::multiply, .inputs = {a, b}, .nz_mask = nz_mask},
                        tensor(shape, ir::Space::l0c));
    return copy(ir::Kind::copy_out, sums, port(shape, role));
  }

  [[nodiscard]] Shape shape_of(Id id) const { return ir::values_of(graph.tensors[id].shape); }
  [[nodiscard]] std::vector<ir::Operation> all(ir::Kind kind) const {
    std::vector<ir::Operation> found;
    std::ranges::copy_if(graph.operations, std::back_inserter(found),
                         [&](const ir::Operation& one) { return one.kind == kind; });
    return found;
  }

  /// Runs the pass alone, and expects the graph to compute what it did. Operations on tiles must
  /// come out the same as a kernel's body.
  void run(const Pass& pass) {
    const auto run_on = [&](ir::Graph& changed) {
      mark_kernels(changed);
      check(changed);
      const auto before = values_of(changed);
      begin_pass(pass, changed);
      changed = finish_pass(pass, changed, {profile});
      check(changed);
      EXPECT_TRUE(values_of(changed) == before) << to_text(changed);
    };
    ir::Graph kernel = graph;
    run_on(graph);
    if (std::ranges::none_of(kernel.operations,
                             [&](const auto& one) { return is_tiled(kernel, one); }))
      return;
    if (count(kernel, ir::Kind::kernel) > 0) return;
    kernel.operations.insert(kernel.operations.begin(), {.kind = ir::Kind::kernel});
    kernel.operations.push_back({.kind = ir::Kind::end});
    run_on(kernel);
    const auto work_of = [](const ir::Graph& one) {
      std::multiset<std::tuple<ir::Kind, bool, std::optional<bool>>> work;
      for (const ir::Operation& step : one.operations) {
        if (!step.is_control()) work.emplace(step.kind, step.atomic, step.is_nz);
      }
      return work;
    };
    EXPECT_TRUE(work_of(kernel) == work_of(graph)) << to_text(kernel) << to_text(graph);
  }

  testing::AssertionResult is_refused_by(void (*test)(const ir::Graph&),
                                         std::string_view cause = "") const {
    return fails([&] { test(graph); }, ErrorKind::invalid_argument, cause);
  }

  ir::Graph graph;
  /// Of the tensors that are made from now on.
  DataType type = DataType::fp16;
  ChipProfile profile{"chip", 1, 1, {0, 1 << 20}};
};

}  // namespace plait::kit
