// Cuts the list of operations into *blocks*. One core runs all of a block, and any core may. The
// least that can be one is a *piece*: a stretch across whose ends nothing lives in a core's
// buffers.

#include <utility>

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

/// In elements of vector work. A block of less costs more to hand over than to run.
constexpr std::int64_t least_work = 16384;
constexpr std::int64_t multiply_adds_per_element = 8;

struct Piece {
  std::span<Operation> operations;
  std::int64_t work = 0;

  [[nodiscard]] std::int32_t group() const { return operations[0].group; }
};

std::int64_t work_of(const Graph& graph, const Operation& operation) {
  if (operation.kind == Kind::reduce) return volume_of(graph.tensors[operation.inputs[0]].shape);
  const std::int64_t elements =
      std::min(volume_of(box_written(graph, operation).shape), least_work);
  return operation.multiplies() ? elements * graph.tensors[operation.inputs[0]].shape.back() /
                                      multiply_adds_per_element
                                : elements;
}

std::vector<Piece> pieces_of(Graph& graph) {
  const std::vector<bool> cuts = possible_cuts(graph, usage_of(graph));
  std::vector<Piece> pieces;
  for (std::size_t time = 0; time < cuts.size(); ++time) {
    if (cuts[time]) pieces.push_back({{&graph.operations[time], 0}});
    Piece& piece = pieces.back();
    piece.operations = {piece.operations.data(), piece.operations.size() + 1};
    piece.work = std::min(piece.work + work_of(graph, graph.operations[time]), least_work);
  }
  return pieces;
}

// Small pieces of one group are merged, and so are small groups. But the end of one group is not
// merged with the start of the next, which would keep all the rest of that one waiting.
void partition_into_blocks(Graph& graph, const PassContext& /*context*/) {
  const std::vector<Piece> pieces = pieces_of(graph);
  std::int32_t block = -1;
  std::int64_t work = 0;
  bool last_was_small = false;
  for (std::size_t first = 0, last = 0; first < pieces.size(); first = last) {
    if (pieces[first].operations[0].is_collective()) {
      last_was_small = false;
      ++last;
      continue;
    }
    std::int64_t of_group = 0;
    do {
      of_group += pieces[last++].work;
    } while (last < pieces.size() && pieces[first].group() >= 0 &&
             pieces[last].group() == pieces[first].group() &&
             !pieces[last].operations[0].is_collective());
    const bool is_small = of_group < least_work;
    if (!std::exchange(last_was_small, is_small) || !is_small) work = least_work;
    for (const Piece& piece : std::span(pieces).subspan(first, last - first)) {
      if (work >= least_work) {
        ++block;
        work = 0;
      }
      work += piece.work;
      for (Operation& operation : piece.operations)
        operation.block = operation.is_collective() ? -1 : block;
    }
  }
}

}  // namespace

const Pass passes::partition{.name = "partition", .run = partition_into_blocks};

}  // namespace plait
