// A script counts only the steps in which its rank does something. The chart puts each as early as
// it can be: after the rank's step before it, and not before the sends that it receives.

#include "apps/cli/plan/chart.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

namespace plait {
namespace {

using Arrow = PlanChart::Arrow;
using Scripts = std::map<int, Script>;
/// By rank, the chart's step for each of the script's.
using Scale = std::map<int, std::vector<std::uint32_t>>;

std::vector<int> choose_rows(const Topology& topology, int rank_of_interest) {
  constexpr std::ptrdiff_t most_rows = 32;
  constexpr std::ptrdiff_t rows_of_a_part = 16;
  std::vector<int> ranks = topology.ranks();
  if (std::ssize(ranks) <= most_rows) return ranks;
  const std::ptrdiff_t position = std::ranges::find(ranks, rank_of_interest) - ranks.begin();
  const auto first = ranks.begin() + std::min(position - (position % rows_of_a_part),
                                              std::ssize(ranks) - rows_of_a_part);
  return {first, first + rows_of_a_part};
}

/// Their steps are those of the two scripts; at an end among the `others`, that of the other end.
std::vector<Arrow> match_transfers(const Scripts& scripts, const SliceLengths& lengths) {
  std::map<std::tuple<int, int, std::uint32_t, std::uint32_t>, Arrow> arrows;
  const auto add = [&](int from, int to, std::uint32_t sent_in, const Action& action) {
    const bool reduces = action.verb == Verb::accumulate || action.verb == Verb::contribute;
    Arrow& arrow = arrows
                       .try_emplace({from, to, sent_in, action.step},
                                    Arrow{from, to, sent_in, action.step, action.level, false, 0})
                       .first->second;
    arrow.reduces = arrow.reduces || reduces;
    arrow.bytes += lengths.of(action.slice);
  };
  std::map<std::pair<int, int>, std::deque<std::uint32_t>> sends;
  for (const auto& [rank, script] : scripts) {
    for (const Action& action : script) {
      if (!action.is_outgoing() || action.peer == rank) continue;
      if (scripts.contains(action.peer)) {
        sends[{rank, action.peer}].push_back(action.step);
      } else {
        add(rank, PlanChart::others, action.step, action);
      }
    }
  }
  for (const auto& [rank, script] : scripts) {
    for (const Action& action : script) {
      if (!action.is_incoming() || action.peer == rank) continue;
      if (!scripts.contains(action.peer)) {
        add(PlanChart::others, rank, action.step, action);
      } else if (auto& steps = sends[{action.peer, rank}]; !steps.empty()) {
        add(action.peer, rank, steps.front(), action);
        steps.pop_front();
      }
    }
  }
  std::vector<Arrow> list;
  list.reserve(arrows.size());
  for (const auto& [key, arrow] : arrows) list.push_back(arrow);
  return list;
}

Scale align_steps(const Scripts& scripts, const std::vector<Arrow>& arrows) {
  Scale scale;
  std::size_t all_steps = 0;
  for (const auto& [rank, script] : scripts) {
    scale[rank].resize(script.empty() ? 0 : script.back().step + 1);
    all_steps += scale[rank].size();
  }
  bool has_moved = true;
  const auto delay = [&](std::uint32_t& step, std::uint32_t earliest) {
    has_moved = has_moved || step < earliest;
    step = std::max(step, earliest);
  };
  // Only plans that deadlock would go on for longer.
  for (std::size_t pass = 0; has_moved && pass <= all_steps; ++pass) {
    has_moved = false;
    for (auto& [rank, steps] : scale) {
      for (std::size_t i = 1; i < steps.size(); ++i) delay(steps[i], steps[i - 1] + 1);
    }
    for (const Arrow& arrow : arrows) {
      if (arrow.from == PlanChart::others || arrow.to == PlanChart::others) continue;
      delay(scale[arrow.to][arrow.received_in], scale[arrow.from][arrow.sent_in]);
    }
  }
  return scale;
}

}  // namespace

PlanChart chart_plan(const Topology& topology, int rank_of_interest, const SliceLengths& lengths,
                     const std::function<Script(int rank)>& script_of) {
  PlanChart chart{.rows = choose_rows(topology, rank_of_interest), .arrows = {}};
  Scripts scripts;
  for (const int rank : chart.rows) scripts[rank] = script_of(rank);
  chart.arrows = match_transfers(scripts, lengths);
  const Scale scale = align_steps(scripts, chart.arrows);
  for (Arrow& arrow : chart.arrows) {
    const auto at = [&](int rank, int or_else, std::uint32_t step) {
      return scale.at(rank == PlanChart::others ? or_else : rank)[step];
    };
    arrow.sent_in = at(arrow.from, arrow.to, arrow.sent_in);
    arrow.received_in = std::max(arrow.sent_in, at(arrow.to, arrow.from, arrow.received_in));
    chart.steps = std::max(chart.steps, arrow.received_in + 1);
  }
  return chart;
}

}  // namespace plait
