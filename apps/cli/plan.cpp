#include "apps/cli/plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/cli/bench_sizes.hpp"
#include "apps/cli/layout_flags.hpp"
#include "apps/cli/plan_report.hpp"
#include "components/collective_planner/checker/checker.hpp"
#include "components/collective_planner/planning.hpp"
#include "components/collective_planner/simulator.hpp"
#include "components/transport_manager/budget.hpp"
#include "interfaces/text.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

[[noreturn]] void refuse(const std::string& cause) {
  throw Error(ErrorKind::invalid_argument, cause);
}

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
  const std::string mode = lower_case(options.deterministic);
  if (mode != "false" && mode != "true" && mode != "strict")
    refuse(fmt::format("unknown --deterministic \"{}\"; choose from false, true, strict",
                       options.deterministic));
  const Topology topology = topology_of(options);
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

std::vector<PlanReport::Rival> rank_candidates(const Planning& planning, std::uint64_t bytes) {
  std::vector<PlanReport::Rival> rivals;
  for (const Candidate& candidate : planning.candidates())
    rivals.push_back({candidate.recipe.name(), candidate.time.us_for(static_cast<double>(bytes))});
  std::ranges::stable_sort(rivals, {}, &PlanReport::Rival::predicted_us);
  return rivals;
}

}  // namespace

int run_plan(const PlanOptions& options) {
  const Problem problem = problem_of(options);
  const std::uint64_t given_bytes = parse_bytes(options.bytes);
  const std::uint64_t bytes = problem.collective == Collective::barrier ? 0 : given_bytes;
  const Algorithms algorithms = builtin_algorithms();
  const Planning planning(problem, algorithms);
  const Candidate& chosen = *planning.choose(bytes).candidate;
  const auto plan_of = [&](int rank) {
    return planning.plan(chosen, rank, options.root, options.in_place);
  };
  const int ranks = problem.topology.size();
  const int blocks = has_rank_blocks(problem.collective) ? ranks : 1;

  PlanReport report{.collective = problem.collective,
                    .topology = problem.topology,
                    .bytes = bytes,
                    .rank = options.rank,
                    .plan = plan_of(options.rank),
                    .predicted_us = chosen.time.us_for(static_cast<double>(bytes)),
                    .candidates = rank_candidates(planning, bytes)};
  report.steps = outline(planning.script(chosen, options.rank, options.root),
                         SliceLengths(bytes / blocks, report.plan.parts));
  if (options.verify || options.simulate) {
    const JobGraph job(planning.collective(), ranks, plan_of);
    if (options.verify) {
      check_plans(job, {.root = options.root, .rank_order = planning.needs_rank_order()});
      report.verified = true;
    }
    if (options.simulate)
      report.simulated_us = simulate_us(job, problem.topology, {.bytes = bytes});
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
