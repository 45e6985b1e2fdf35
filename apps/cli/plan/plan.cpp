#include "apps/cli/plan/plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/cli/failure.hpp"
#include "apps/cli/layout_flags.hpp"
#include "apps/cli/plan/report.hpp"
#include "apps/cli/plan/svg.hpp"
#include "apps/cli/progress_line.hpp"
#include "apps/cli/sizes.hpp"
#include "apps/library/parts.hpp"
#include "components/collective_planner/guest.hpp"
#include "components/collective_planner/planning.hpp"
#include "components/collective_planner/simulator.hpp"
#include "components/transport_manager/budget.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/host/text.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

Topology topology_of(const PlanOptions& options) {
  Topology topology{.super_pods = read_layout(options.topology, options.rank_table).super_pods};
  for (std::size_t level = 0; level < level_count; ++level) {
    const LevelCost usual = default_cost(topology.links[level]);
    const PlanOptions::Level& given = options.levels[level];
    topology.costs[level] = {.latency_us = given.latency_us.value_or(usual.latency_us),
                             .message_us = given.message_us.value_or(usual.message_us),
                             .bandwidth_gbs = given.bandwidth_gbs.value_or(usual.bandwidth_gbs)};
  }
  for (const auto& [flag, rank] : {std::pair{"--rank", options.rank}, {"--root", options.root}}) {
    if (rank >= topology.size())
      refuse(fmt::format("{} {} does not exist: the ranks are 0 to {}", flag, rank,
                         topology.size() - 1));
  }
  return topology;
}

Problem problem_of(const PlanOptions& options) {
  const std::string mode = lower_case(trimmed(options.deterministic));
  if (mode != "false" && mode != "true" && mode != "strict")
    refuse(fmt::format("unknown --deterministic \"{}\"; choose from false, true, strict",
                       options.deterministic));
  const Topology topology = topology_of(options);
  if (options.verify || options.simulate) JobGraph::check_ranks(topology.size());
  const Budget budget =
      divide_budget(topology, static_cast<std::size_t>(options.buffer_mib) << 20U);
  Problem problem{.topology = topology,
                  .algorithm_setting = options.algorithm,
                  .frame_bytes = budget.shape(Lane::collective).frame_bytes,
                  .scratch_bytes = budget.scratch_bytes,
                  .collective = parse_collective(options.collective),
                  .type = parse_type(options.type),
                  .op = parse_op(options.op),
                  .strict = mode == "strict"};
  if (reduces(problem.collective) && is_bitwise(problem.op) && is_float(problem.type))
    refuse(fmt::format("the operation \"{}\" needs an integer type, not {}", options.op,
                       options.type));
  return problem;
}

std::vector<PlanReport::Rival> rank_candidates(const std::vector<Candidate>& candidates,
                                               std::uint64_t bytes) {
  // Equal times stay in the planner's order.
  std::vector<std::pair<double, const Candidate*>> times;
  times.reserve(candidates.size());
  for (const Candidate& candidate : candidates)
    times.emplace_back(candidate.time.us_for(static_cast<double>(bytes)), &candidate);
  std::ranges::sort(times);
  std::vector<PlanReport::Rival> rivals;
  rivals.reserve(times.size());
  for (const auto& [us, candidate] : times) rivals.push_back({candidate->recipe.name(), us});
  return rivals;
}

}  // namespace

int run_plan(const PlanOptions& options) {
  const Problem problem = problem_of(options);
  const std::uint64_t given_bytes = parse_bytes(options.bytes);
  const std::uint64_t bytes = problem.collective == Collective::barrier ? 0 : given_bytes;
  const Registry parts = parts_for({});
  if (const Label& planner = parts.actors().label(actors::collective_planner);
      !planner.origin.empty())
    refuse(
        fmt::format("this command shows the plans of Plait's own planner, which {} replaces; "
                    "plait check proves that one's",
                    planner.origin));
  const Algorithms algorithms = algorithms_in(parts);
  const Planning planning(problem, algorithms);
  const Candidate& chosen = *planning.choose(bytes).candidate;
  // A plugin's algorithm is always checked, and shown among those that it would stand in for.
  const bool has_guest = chosen.recipe.uses(as_guest);
  Problem open_problem = problem;
  open_problem.algorithm_setting = "";
  std::vector<Candidate> candidates = planning.candidates();
  if (has_guest && !options.algorithm.empty()) {
    const Planning open(open_problem, algorithms);
    std::ranges::copy_if(open.candidates(), std::back_inserter(candidates),
                         [](const Candidate& one) { return !one.recipe.uses(as_guest); });
  }
  const int ranks = problem.topology.size();
  const int blocks = has_rank_blocks(problem.collective) ? ranks : 1;

  const Script script = planning.script(chosen, options.rank, options.root);
  PlanReport report{
      .collective = problem.collective,
      .topology = problem.topology,
      .bytes = bytes,
      .rank = options.rank,
      .plan = planning.plan(chosen, script, options.rank, options.root, options.in_place),
      .predicted_us = chosen.time.us_for(static_cast<double>(bytes)),
      .candidates = rank_candidates(candidates, bytes)};
  report.steps = outline(script, SliceLengths(bytes / blocks, report.plan.parts));
  if (options.verify || has_guest || options.simulate) {
    ProgressLine progress;
    progress.show("planning all ranks");
    const JobGraph job = planning.job(chosen, options.root, options.in_place);
    if (options.verify || has_guest) {
      progress.show("verifying");
      planning.check(chosen, job, options.root);
      report.is_lossy = chosen.recipe.uses(&Algorithm::is_lossy);
      report.verified = true;
    }
    if (options.simulate) {
      progress.show("simulating");
      report.simulated_us = simulate_us(job, problem.topology, {.bytes = bytes});
    }
  }
  if (!options.svg_path.empty()) {
    const auto script_of = [&](int rank) { return planning.script(chosen, rank, options.root); };
    const SliceLengths lengths(bytes / blocks, report.plan.parts);
    export_svg(report, chart_plan(problem.topology, options.rank, lengths, script_of),
               options.svg_path);
  }
  if (!options.export_path.empty()) export_plan(report, options.export_path);
  if (options.json) {
    print_json(report);
  } else {
    print_text(report, options.all);
  }
  return 0;
}

}  // namespace plait
