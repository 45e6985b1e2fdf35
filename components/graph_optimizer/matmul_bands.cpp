// A call moves the start of every rank's block first, and their ends last. So the bands beside it
// come in that order: the first rows of each block, then the next of each. Each has its rows of the
// call's buffer as an alias, by which the dispatcher knows when it can run.

#include "components/graph_optimizer/matmul_bands.hpp"

#include <map>
#include <utility>

#include "components/graph_optimizer/buckets.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/operator.hpp"
#include "interfaces/graph/scopes.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

/// Of one matmul, for all ranks' blocks.
constexpr std::int64_t most_band_kernels = 256;

/// The axis of an operand that runs along an axis of the product, if it has one.
std::optional<std::size_t> operand_axis(const Graph& graph, const Operation& matmul,
                                        std::size_t side, std::size_t axis) {
  const Sizes& product = graph.tensors[matmul.output()].shape;
  const Sizes& operand = graph.tensors[matmul.inputs[side]].shape;
  const std::size_t from_end = product.size() - axis;
  if (from_end <= 2) {
    if (from_end != 2 - side) return std::nullopt;
    return operand.size() - (matmul.transposed[side] ? 3 - from_end : from_end);
  }
  if (from_end > operand.size() || operand[operand.size() - from_end] != product[axis])
    return std::nullopt;
  return operand.size() - from_end;
}

/// The part of a tensor between two places on one axis.
struct Slab {
  Slab(Form whole, std::size_t axis, std::int64_t start, std::int64_t end)
      : form(std::move(whole)), offset(form.shape.size()) {
    offset[axis] = start;
    form.shape[axis] = end - start;
  }

  /// The tensor is all of its storage.
  TensorId alias_in(Graph& graph, TensorId tensor) const {
    return add_alias(graph, form, layout_of(graph, graph.tensors[tensor].storage, offset));
  }

  Form form;
  Sizes offset;
};

struct BandedAxis {
  std::size_t axis = 0;
  /// The starts and ends, in the order in which they travel.
  std::vector<std::pair<std::int64_t, std::int64_t>> bands = {};
};

class Banding {
 public:
  Banding(Graph& graph, const FusionSettings& settings) : graph_(graph), usage_(usage_of(graph)) {
    for (Operation& operation : graph.operations) {
      if (!operation.collective) continue;
      if (operation.collective->bucket >= 0 && !operation.inputs.empty())
        bucket_inputs_[graph.root_of(operation.inputs[0])] = true;
      // In shared memory nothing waits, so bands would only cost their packing.
      const auto group = settings.groups.find(operation.collective->group);
      if (group != settings.groups.end() && !group->second.uses_network) continue;
      note_ranks(operation, settings);
      if (auto rows = rows_of_input_blocks(graph, operation);
          !rows.empty() && is_value(graph, usage_, operation.inputs[0]))
        sent_[operation.inputs[0]] = std::move(rows);
      if (auto rows = rows_of_output_blocks(graph, operation);
          !rows.empty() && usage_[graph.root_of(operation.output())].writes == 1)
        received_[operation.output()] = std::move(rows);
    }
  }

  void run() {
    if (sent_.empty() && received_.empty()) return;
    const Scopes scopes(graph_);
    for (int time = 0; Operation & operation : std::exchange(graph_.operations, {})) {
      const bool may_cut = scopes.around(time++) == Scopes::none && can_cut(operation);
      if (const BandedAxis cut = may_cut ? choose(operation) : BandedAxis(); cut.bands.empty()) {
        graph_.operations.push_back(std::move(operation));
      } else {
        append_bands(operation, cut);
      }
    }
  }

 private:
  /// A product that goes into a bucket may be a band already, and then is narrow enough.
  [[nodiscard]] bool can_cut(const Operation& matmul) const {
    if (matmul.kind != Kind::matmul || matmul.is_ragged() || is_tiled(graph_, matmul)) return false;
    const StorageId product = graph_.root_of(matmul.output());
    const auto is_plain = [&](TensorId tensor) {
      return !graph_.storage_of(tensor).nz && graph_.tensors[tensor].valid.empty() &&
             is_constant(graph_.tensors[tensor].shape);
    };
    return !bucket_inputs_[product] && is_plain(matmul.output()) &&
           std::ranges::all_of(matmul.inputs, [&](TensorId operand) {
             return is_plain(operand) && graph_.root_of(operand) != product;
           });
  }

  [[nodiscard]] BandedAxis choose(const Operation& matmul) const {
    if (const auto sent = sent_.find(matmul.output()); sent != sent_.end()) {
      if (BandedAxis cut = along(0, sent->first, sent->second); !cut.bands.empty()) return cut;
    }
    for (std::size_t side = 0; side < 2; ++side) {
      const auto received = received_.find(matmul.inputs[side]);
      if (received == received_.end()) continue;
      // Blocks along the inner axis are left whole, since their sums would round otherwise.
      for (std::size_t axis = 0; axis < graph_.tensors[matmul.output()].shape.size(); ++axis) {
        if (operand_axis(graph_, matmul, side, axis) == 0U)
          return along(axis, received->first, received->second);
      }
    }
    return {};
  }

  /// `blocks` are the rows of each rank in `buffer`.
  [[nodiscard]] BandedAxis along(std::size_t axis, TensorId buffer, const Shape& blocks) const {
    const Shape shape = values_of(graph_.tensors[buffer].shape);
    const std::int64_t longest = std::ranges::max(blocks);
    const std::int64_t lines = longest * volume_of(std::span(shape).subspan(1, shape.size() - 2));
    const std::int64_t bytes =
        lines * shape.back() * static_cast<std::int64_t>(size_of(graph_.type_of(buffer)));
    const std::int64_t count =
        std::min({most_bands, bytes / least_band_bytes, lines / least_band_width, longest,
                  most_band_kernels / std::ssize(blocks)});
    if (count < 2 || blocks.size() < 2) return {};
    const std::int64_t height = round_up(divide_up(longest, count), shape.size() == 2 ? 32 : 1);
    BandedAxis cut{axis};
    for (std::int64_t first = 0; first < longest; first += height) {
      for (std::int64_t start = 0; const std::int64_t rows : blocks) {
        if (first < rows)
          cut.bands.emplace_back(start + first, start + std::min(first + height, rows));
        start += rows;
      }
    }
    return cut;
  }

  void append_bands(const Operation& matmul, const BandedAxis& cut) {
    const TensorId product = matmul.output();
    std::map<std::int64_t, TensorId> parts;
    for (const auto& [start, end] : cut.bands) {
      Operation band = band_of(graph_, matmul, cut.axis, start, end,
                               [&](TensorId operand) { return received_.contains(operand); });
      const Slab slab(graph_.form_of(product), cut.axis, start, end);
      parts[start] =
          sent_.contains(product) ? slab.alias_in(graph_, product) : graph_.add_tensor(slab.form);
      band.outputs = {parts[start]};
      graph_.operations.push_back(std::move(band));
    }
    if (sent_.contains(product)) return;
    std::vector<TensorId> in_order;
    in_order.reserve(parts.size());
    for (const auto& [start, part] : parts) in_order.push_back(part);
    graph_.operations.push_back(concat_of(in_order, static_cast<std::int64_t>(cut.axis), product));
  }

  Graph& graph_;
  std::vector<Usage> usage_;
  std::vector<bool> bucket_inputs_ = std::vector<bool>(usage_.size());
  // The rows of each rank's block, in the buffers of exchanges.
  std::map<TensorId, Shape> sent_;
  std::map<TensorId, Shape> received_;
};

}  // namespace

Operation band_of(Graph& graph, Operation matmul, std::size_t axis, std::int64_t start,
                  std::int64_t end, const std::function<bool(TensorId)>& takes_alias) {
  for (std::size_t side = 0; side < 2; ++side) {
    const std::optional<std::size_t> own = operand_axis(graph, matmul, side, axis);
    if (!own) continue;
    TensorId& operand = matmul.inputs[side];
    const Slab slab(graph.form_of(operand), *own, start, end);
    operand = takes_alias && takes_alias(operand)
                  ? slab.alias_in(graph, operand)
                  : emit(graph, {.kind = Kind::view, .inputs = {operand}, .offset = slab.offset},
                         slab.form);
  }
  // The bands together fill the cores.
  matmul.wishes.split_k = matmul.wishes.split_k.value_or(false);
  return matmul;
}

Operation concat_of(std::vector<TensorId> parts, std::int64_t axis, TensorId whole) {
  return {.kind = Kind::call,
          .inputs = std::move(parts),
          .outputs = {whole},
          .call = std::make_shared<ir::Invocation>(operator_named(builtin_operators(), "concat"),
                                                   Attributes{{"axis", axis}})};
}

void cut_beside_exchanges(Graph& graph, const FusionSettings& settings) {
  Banding(graph, settings).run();
}

}  // namespace plait
