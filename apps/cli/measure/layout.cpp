#include "apps/cli/measure/layout.hpp"

#include <numeric>

#include "apps/cli/measure/pattern.hpp"

namespace plait {
namespace {

using Counts = std::vector<std::size_t>;

/// Blocks in the ratio 1 : 2 : ... : ranks.
Counts uneven_blocks(std::size_t elements, std::size_t ranks) {
  const std::size_t shares = ranks * (ranks + 1) / 2;
  Counts blocks(ranks);
  std::size_t left = elements;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    blocks[rank] = elements / shares * (rank + 1) + elements % shares * (rank + 1) / shares;
    left -= blocks[rank];
  }
  blocks.back() += left;
  return blocks;
}

std::size_t start_of(const Counts& blocks, int rank) {
  return std::accumulate(blocks.begin(), blocks.begin() + rank, std::size_t{0});
}

/// Each sender uses the same blocks in its own rotation, so that all ranks send and receive the
/// same amount. In place, two ranks must send each other equally much; otherwise they should not.
void lay_out_all_to_all(Layout& layout, const Workload& workload, const Counts& blocks,
                        bool in_place) {
  const int ranks = workload.ranks;
  Counts row(ranks);
  for (int sender = 0; sender < ranks; ++sender) {
    const int rotation = in_place ? sender : ranks - sender;
    for (int to = 0; to < ranks; ++to) row[to] = blocks[(to + rotation) % ranks];
    layout.output.push_back({sender, start_of(row, workload.rank), row[workload.rank]});
    layout.blocks.insert(layout.blocks.end(), row.begin(), row.end());
  }
}

/// The collectives whose buffer has a block for each rank.
Layout lay_out_blocks(const Workload& workload, Collective collective, std::size_t elements,
                      bool in_place) {
  const Collective form = even_form(collective);
  const std::size_t ranks = workload.ranks;
  const bool even = form == collective;
  const Counts blocks = even ? Counts(ranks, elements / ranks) : uneven_blocks(elements, ranks);
  const std::size_t own_start = start_of(blocks, workload.rank);
  const std::size_t own_count = blocks[workload.rank];
  const bool takes_whole = !has_root(form) || workload.rank == workload.root;

  Layout layout;
  layout.whole = start_of(blocks, workload.ranks);
  layout.count = even ? own_count : layout.whole;
  if (form == Collective::all_to_all) {
    layout.input_count = layout.whole;
    lay_out_all_to_all(layout, workload, blocks, in_place);
    return layout;
  }
  layout.blocks = blocks;
  if (form == Collective::all_gather || form == Collective::gather) {
    layout.input_count = own_count;
    layout.input_offset = own_start;
    for (int rank = 0; takes_whole && rank < workload.ranks; ++rank) {
      layout.output.push_back({rank, 0, blocks[rank]});
    }
  } else {
    layout.input_count = takes_whole ? layout.whole : 0;
    layout.output_offset = own_start;
    layout.output = {{reduces(form) ? Pattern::reduced : workload.root, own_start, own_count}};
  }
  return layout;
}

Layout lay_out_whole(std::size_t elements, bool reads, bool writes, int source) {
  Layout layout;
  layout.whole = layout.count = elements;
  if (reads) layout.input_count = elements;
  if (writes) layout.output = {{source, 0, elements}};
  return layout;
}

}  // namespace

std::size_t Layout::output_count() const {
  std::size_t sum = 0;
  for (const Piece& piece : output) sum += piece.count;
  return sum;
}

Layout lay_out(const Workload& workload, std::size_t elements, bool in_place) {
  if (!workload.collective) return lay_out_whole(elements, true, true, workload.previous_rank());
  const bool is_root = workload.rank == workload.root;
  switch (*workload.collective) {
    case Collective::barrier:
      return {};
    case Collective::all_reduce:
      return lay_out_whole(elements, true, true, Pattern::reduced);
    case Collective::reduce:
      return lay_out_whole(elements, true, is_root, Pattern::reduced);
    case Collective::broadcast:
      return lay_out_whole(elements, is_root, !is_root, workload.root);
    default:
      return lay_out_blocks(workload, *workload.collective, elements, in_place);
  }
}

double bus_factor(const Workload& workload) {
  if (!workload.collective) return 1;
  const double others = (workload.ranks - 1.0) / workload.ranks;
  switch (*workload.collective) {
    case Collective::all_reduce:
      return 2 * others;
    case Collective::reduce:
    case Collective::broadcast:
      return 1;
    default:
      return others;
  }
}

}  // namespace plait
