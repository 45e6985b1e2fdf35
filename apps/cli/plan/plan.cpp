#include "apps/cli/plan/plan.hpp"

#include <fmt/format.h>

#include <set>

#include "apps/cli/failure.hpp"
#include "apps/cli/layout_flags.hpp"
#include "apps/cli/plan/asking.hpp"
#include "apps/cli/plan/report.hpp"
#include "apps/cli/plan/svg.hpp"
#include "apps/cli/progress_line.hpp"
#include "apps/cli/sizes.hpp"
#include "interfaces/collective/analysis/simulator.hpp"
#include "interfaces/host/text.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

Topology topology_of(CommandActors& host, const PlanOptions& options) {
  Topology topology = ask_for_topology(
      host, read_layout(host, options.topology, options.rank_table), options.sockets);
  topology.socket_bandwidth_gbs =
      options.socket_bandwidth_gbs.value_or(topology.socket_bandwidth_gbs);
  for (std::size_t level = 0; level < level_count; ++level) {
    const LevelCost usual = topology.costs[level];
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

PlannedCall call_of(CommandActors& host, const PlanOptions& options) {
  const std::string mode = lower_case(trimmed(options.deterministic));
  if (mode != "false" && mode != "true" && mode != "strict")
    refuse(fmt::format("unknown --deterministic \"{}\"; choose from false, true, strict",
                       options.deterministic));
  const Topology topology = topology_of(host, options);
  if (options.verify || options.simulate) JobGraph::check_ranks(topology.size());
  PlannedCall call{.topology = topology,
                   .algorithm = options.algorithm,
                   .buffer_mib = options.buffer_mib,
                   .strict = mode == "strict",
                   .collective = parse_collective(options.collective),
                   .type = parse_type(options.type),
                   .op = parse_op(options.op),
                   .root = options.root,
                   .in_place = options.in_place};
  if (reduces(call.collective) && is_bitwise(call.op) && is_float(call.type))
    refuse(fmt::format("the operation \"{}\" needs an integer type, not {}", options.op,
                       options.type));
  call.bytes = parse_bytes(options.bytes);
  if (call.collective == Collective::barrier) call.bytes = 0;
  return call;
}

/// What all ranks of `rank`'s server send from one of its sockets to another.
std::uint64_t bytes_between_sockets(JobPlans& plans, const Topology& topology, int rank,
                                    const SliceLengths& lengths) {
  const Topology::Server own = server_of(topology, rank);
  const std::set<int> members(own.begin(), own.end());
  std::uint64_t bytes = 0;
  for (const int member : members) {
    for (const Action& action : plans.script(member)) {
      if (action.is_outgoing() && members.contains(action.peer) &&
          topology.socket_of(action.peer) != topology.socket_of(member))
        bytes += lengths.of(action.slice);
    }
  }
  return bytes;
}

}  // namespace

int run_plan(const PlanOptions& options) {
  CommandActors host;
  const PlannedCall call = call_of(host, options);
  const std::shared_ptr<JobPlans> plans = ask_for_plans(host, call);
  const int ranks = call.topology.size();
  PlanReport report{.collective = call.collective,
                    .topology = call.topology,
                    .bytes = call.bytes,
                    .rank = options.rank,
                    .plan = plans->plan(options.rank),
                    .predicted_us = plans->predicted_us(call.bytes),
                    .candidates = plans->rivals()};
  const SliceLengths lengths(call.bytes / (has_rank_blocks(call.collective) ? ranks : 1),
                             report.plan.parts);
  report.steps = outline(plans->script(options.rank), lengths);
  if (!call.topology.sockets.empty())
    report.crossing_bytes = bytes_between_sockets(*plans, call.topology, options.rank, lengths);
  const bool verifies = options.verify || plans->needs_proof();
  if (verifies || options.simulate) {
    ProgressLine progress;
    progress.show("planning all ranks");
    const JobGraph job(call.collective, ranks, [&](int rank) { return plans->plan(rank); });
    if (verifies) {
      progress.show("verifying");
      const Claim claim = plans->claim();
      check_plans(job, claim);
      report.is_lossy = claim.lossy;
      report.verified = true;
    }
    if (options.simulate) {
      progress.show("simulating");
      report.simulated_us = simulate_us(job, call.topology, {.bytes = call.bytes});
    }
  }
  if (!options.svg_path.empty()) {
    const auto script_of = [&](int rank) { return plans->script(rank); };
    export_svg(report, chart_plan(call.topology, options.rank, lengths, script_of),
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
