#include "apps/cli/bench.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <functional>

#include "apps/cli/bench_report.hpp"
#include "apps/cli/bench_sizes.hpp"
#include "apps/cli/failure.hpp"
#include "apps/cli/measure/measure.hpp"
#include "apps/cli/measure/plait_group.hpp"
#include "apps/cli/own_ranks.hpp"
#include "apps/cli/progress_line.hpp"
#include "apps/library/parts.hpp"
#include "interfaces/algorithm.hpp"
#include "interfaces/text.hpp"
#include "platform/variables.hpp"

namespace plait {
namespace {

[[noreturn]] void refuse(const std::string& message) {
  throw Error(ErrorKind::invalid_argument, message);
}

std::optional<Collective> parse_benchmark(const std::string& name) {
  if (name == ring_exchange_name) return std::nullopt;
  try {
    return parse_collective(name);
  } catch (const Error& unknown) {
    refuse(fmt::format("{}, {}", unknown.what(), ring_exchange_name));
  }
}

Workload workload_of(const BenchOptions& options) {
  const Workload workload{parse_benchmark(options.collective), parse_type(options.type),
                          parse_op(options.op), options.root};
  if (workload.reducing() && is_bitwise(workload.op) && is_float(workload.type)) {
    refuse(fmt::format("the operation \"{}\" takes integers, not {}; choose a type with -d",
                       options.op, options.type));
  }
  return workload;
}

std::vector<std::size_t> sizes_of(const BenchOptions& options, const Workload& workload) {
  std::vector<std::size_t> sizes =
      size_series(options.min_bytes, options.max_bytes, options.step_factor);
  if (workload.collective == Collective::barrier) sizes = {0};
  return sizes;
}

void check_root(int root, int ranks) {
  if (root >= ranks) refuse(fmt::format("the root {} is not among ranks 0 to {}", root, ranks - 1));
}

/// Allocation would succeed, and the kernel would kill something when the pages are touched.
void check_memory(std::size_t bytes, int local_ranks) {
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (bytes > memory / 2 / local_ranks) {
    refuse(fmt::format("{} buffers of {} MiB do not fit in this machine's {} MiB; lower -e",
                       2 * local_ranks, bytes >> 20U, memory >> 20U));
  }
}

/// Whether `setting`, in the syntax of `ALGO`, names an algorithm of a plugin that `is_wanted`.
template <class Condition>
bool names_a_guest(std::string setting, const Registry& parts, Condition is_wanted) {
  std::ranges::replace_if(
      setting, [](char letter) { return std::strchr(":;/=", letter) != nullptr; }, ' ');
  return std::ranges::any_of(split(setting, ' '), [&](std::string_view name) {
    const auto& algorithms = parts.algorithms();
    return algorithms.has(name) && !algorithms.label(name).origin.empty() &&
           is_wanted(*algorithms[name]);
  });
}

/// Fills in both times, from rounds in turn.
void race(BenchRow& row, PlaitGroup& group, PlaitGroup& automatic, const Trial& trial,
          const Schedule& schedule) {
  constexpr int rounds = 3;
  std::vector<double> own;
  std::vector<double> rival;
  for (int round = 0; round < rounds; ++round) {
    rival.push_back(measure(automatic, trial, schedule).time_us);
    own.push_back(measure(group, trial, schedule).time_us);
  }
  row.out_of_place.time_us = median(own);
  row.automatic = {automatic.algorithm_of(trial), median(rival)};
}

/// Measures each size, out of place and in place, and returns the number of wrong elements.
std::size_t sweep(const BenchOptions& options, const Workload& workload,
                  const std::vector<std::size_t>& sizes, PlaitGroup group,
                  std::optional<PlaitGroup> automatic, const Arena& arena) {
  const Registry parts = parts_for({});
  std::unique_ptr<BenchReport> report;
  Pattern pattern(workload);
  Schedule schedule{.warmup_calls = static_cast<std::size_t>(options.warmup_iterations)};
  // Enough calls to fill a few ms would flood a trace.
  if (variable("PLAIT_TRACE")) schedule.calls = 20;
  if (options.iterations) schedule.calls = *options.iterations;

  std::size_t wrong = 0;
  ProgressLine progress(workload.rank == 0);
  for (std::size_t done = 0; const std::size_t bytes : sizes) {
    progress.show(fmt::format("sizes; timing {} B", bytes), done++, sizes.size());
    const Trial apart(workload, pattern, arena, bytes, Placement::apart);
    BenchRow row;
    row.bytes = apart.layout().whole * size_of(workload.type);
    row.count = apart.layout().count;
    row.out_of_place = measure(group, apart, schedule);
    row.algorithm = group.algorithm_of(apart);
    row.is_lossy = names_a_guest(row.algorithm, parts, std::mem_fn(&Algorithm::is_lossy));
    if (automatic) race(row, group, *automatic, apart, schedule);
    if (workload.has_in_place_form()) {
      const Trial in_place(workload, pattern, arena, bytes, Placement::in_place);
      row.in_place = measure(group, in_place, schedule);
    }
    if (!row.is_lossy) wrong += row.wrong();
    progress.clear();
    if (workload.rank != 0) continue;
    // Only now, so that a call which is refused leaves no heading behind.
    if (!report) report = (options.json ? json_report : table_report)(workload, options.buffers);
    report->add(row);
  }
  if (report) report->finish();
  std::fflush(stdout);
  return wrong;
}

int run_rank(const BenchOptions& options, Workload workload,
             const std::vector<std::size_t>& sizes) {
  const Runtime runtime;
  Communicator world = Communicator::from_environment(runtime, options.communicator);
  workload.rank = world.rank();
  workload.ranks = world.size();
  check_root(workload.root, workload.ranks);

  const std::size_t bytes = std::max<std::size_t>(sizes.back(), 1);
  const Arena arena =
      options.buffers == "shared" ? shared_arena(runtime, bytes) : private_arena(bytes);
  std::optional<Communicator> usual;
  const std::string setting =
      options.communicator.algorithm.value_or(variable("PLAIT_ALGO").value_or(""));
  if (options.compare ||
      names_a_guest(setting, parts_for({}), [](const Algorithm&) { return true; })) {
    CommunicatorOptions open = options.communicator;
    open.name = "automatic";
    open.algorithm = "NA";
    usual = Communicator::from_environment(runtime, open);
  }
  const std::size_t wrong =
      sweep(options, workload, sizes, PlaitGroup(world, usual ? *usual : world),
            usual ? std::optional(PlaitGroup(*usual)) : std::nullopt, arena);
  if (wrong != 0 && workload.rank == 0) {
    print_failure(fmt::format("{} gave {} wrong elements", options.collective, wrong));
  }
  // The launcher ends a job whose rank has failed, so no rank leaves before the report is out.
  world.barrier();
  return wrong == 0 ? 0 : exit_failed;
}

}  // namespace

int run_bench(const BenchOptions& options) {
  const Workload workload = workload_of(options);
  const std::vector<std::size_t> sizes = sizes_of(options, workload);
  const bool has_layout = !options.topology.empty() || !options.rank_table.empty();
  if (!options.ranks && !has_layout && is_rank_of_a_job()) {
    check_memory(sizes.back(), 1);
    return run_rank(options, workload, sizes);
  }
  const OwnRanks ranks(options.ranks, options.topology, options.rank_table);
  check_root(workload.root, ranks.count());
  check_memory(sizes.back(), ranks.count());
  return ranks.run(options.rank_arguments);
}

}  // namespace plait
