#include "apps/cli/bench/sweep.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>

#include "apps/cli/bench/call_timer.hpp"
#include "apps/cli/bench/report.hpp"
#include "apps/cli/progress_line.hpp"
#include "apps/library/parts.hpp"
#include "interfaces/collective/algorithm.hpp"
#include "interfaces/graph/elementwise.hpp"
#include "interfaces/host/text.hpp"
#include "platform/os/variables.hpp"

namespace plait {
namespace {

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

double largest_error(CallTimer& lossy, CallTimer& exact, const Trial& trial) {
  const auto result_of = [&](CallTimer& timer) {
    timer.call_once(trial);
    const Buffer output = trial.output_on_host();
    std::vector<double> numbers(output.count);
    for (std::size_t i = 0; i < output.count; ++i)
      numbers[i] =
          load(static_cast<std::byte*>(output.data) + (i * size_of(output.type)), output.type).real;
    return numbers;
  };
  const std::vector<double> wanted = result_of(exact);
  const std::vector<double> got = result_of(lossy);
  double largest = 0;
  double error = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!std::isfinite(wanted[i])) continue;
    largest = std::max(largest, std::abs(wanted[i]));
    error = std::isnan(got[i]) ? INFINITY : std::max(error, std::abs(got[i] - wanted[i]));
  }
  return exact.maximum(error == 0 ? 0 : error / largest);
}

/// Fills in both times, from rounds in turn.
void race(BenchRow& row, CallTimer& timer, CallTimer& automatic, const Trial& trial) {
  constexpr int rounds = 3;
  std::vector<double> own;
  std::vector<double> rival;
  for (int round = 0; round < rounds; ++round) {
    rival.push_back(automatic.measure(trial).time_us);
    own.push_back(timer.measure(trial).time_us);
  }
  row.out_of_place.time_us = median(own);
  row.automatic = {automatic.algorithm_of(trial), median(rival)};
}

Timing timing_of(const BenchOptions& options, const BenchedCalls& calls) {
  Timing timing{.schedule = {.warmup_calls = static_cast<std::size_t>(options.warmup_iterations)},
                .calls_per_iteration = static_cast<std::size_t>(options.calls_per_iteration),
                .checks = static_cast<std::size_t>(options.checks),
                .average = static_cast<Average>(options.average),
                .times_issuing = options.times_issuing,
                .is_hypercube = calls.is_hypercube()};
  // These two would change nothing for calls that block.
  if (options.calls_per_iteration > 1 || options.times_issuing) timing.waiting = Waiting::after_all;
  if (options.blocking) timing.waiting = static_cast<Waiting>(*options.blocking);
  // Enough calls to fill a few ms would flood a trace.
  if (variable("PLAIT_TRACE")) timing.schedule.calls = 20;
  if (options.iterations) timing.schedule.calls = *options.iterations;
  return timing;
}

Arena arena_of(const BenchOptions& options, const Runtime& runtime, std::size_t largest_size) {
  const std::size_t bytes = std::max<std::size_t>(largest_size, 1) + options.most_offset_bytes();
  if (options.device.empty() && options.has_shared_buffers()) return shared_arena(runtime, bytes);
  Arena arena = private_arena(bytes);
  if (!options.device.empty()) arena.device = device_arena(runtime, options.device, bytes);
  return arena;
}

Arena shifted(Arena arena, std::size_t bytes) {
  for (auto* memory : {&arena.input, &arena.output}) *memory = {*memory, memory->get() + bytes};
  return arena;
}

BenchRow measure_size(const Workload& workload, Pattern& pattern, const Arena& arena,
                      std::size_t bytes, CallTimer& timer, std::optional<CallTimer>& automatic) {
  const Trial apart(workload, pattern, arena, bytes, Placement::apart);
  BenchRow row;
  row.workload = workload;
  row.bytes = apart.layout().whole * size_of(workload.type);
  row.count = apart.layout().count;
  row.out_of_place = timer.measure(apart);
  row.algorithm = timer.algorithm_of(apart);
  if (automatic && names_a_guest(row.algorithm, parts_for({}), std::mem_fn(&Algorithm::is_lossy)))
    row.error = largest_error(timer, *automatic, apart);
  if (automatic) race(row, timer, *automatic, apart);
  if (workload.has_in_place_form())
    row.in_place = timer.measure({workload, pattern, arena, bytes, Placement::in_place});
  return row;
}

using Reports = std::vector<std::unique_ptr<BenchReport>>;

Reports reports_of(const BenchOptions& options, const BenchedCalls& calls, int ranks) {
  const char* host_buffers = options.has_shared_buffers() ? "shared" : "private";
  const BenchHeading heading{.title = calls.title(),
                             .ranks = ranks,
                             .buffers = options.device.empty() ? host_buffers : options.device,
                             .is_checked = options.checks > 0,
                             .has_timestamps = options.timestamps,
                             .is_hypercube = calls.is_hypercube()};
  Reports reports;
  reports.push_back(options.json ? json_report(heading) : table_report(heading));
  if (!options.json_path.empty()) reports.push_back(json_report(heading, options.json_path));
  return reports;
}

double peak_memory_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

}  // namespace

bool compares_with_automatic(const BenchOptions& options) {
  const std::string setting =
      options.communicator.algorithm.value_or(variable("PLAIT_ALGO").value_or(""));
  return options.compare ||
         names_a_guest(setting, parts_for({}), [](const Algorithm&) { return true; });
}

std::size_t sweep(const BenchOptions& options, const BenchedCalls& calls,
                  const std::vector<std::size_t>& sizes, const Runtime& runtime, BenchRank& rank) {
  const bool is_first = rank.world.rank() == 0;
  const std::vector<Workload> workloads = calls.workloads(rank.world.rank(), rank.world.size());
  const Arena arena = arena_of(options, runtime, sizes.back());
  const Timing timing = timing_of(options, calls);
  CallTimer timer(runtime, rank.world, rank.automatic ? *rank.automatic : rank.world, timing);
  std::optional<CallTimer> automatic;
  if (rank.automatic) automatic.emplace(runtime, *rank.automatic, *rank.automatic, timing);

  Reports reports;
  std::size_t wrong = 0;
  ProgressLine progress(is_first);
  const auto cycles = static_cast<std::size_t>(options.cycles);
  for (std::size_t cycle = 1; cycles == 0 || cycle <= cycles; ++cycle) {
    for (std::size_t done = 0; const Workload& workload : workloads) {
      Pattern pattern(workload);
      const Arena memory = shifted(arena, options.offset_elements * size_of(workload.type));
      for (const std::size_t bytes : sizes) {
        progress.show(fmt::format("sizes; timing {} B", bytes), done++,
                      sizes.size() * workloads.size());
        BenchRow row = measure_size(workload, pattern, memory, bytes, timer, automatic);
        row.cycle = cycle;
        if (!row.error) wrong += row.wrong();
        progress.clear();
        // Only now, so that a call which is refused leaves no heading behind.
        if (is_first && reports.empty()) reports = reports_of(options, calls, workload.ranks);
        for (const auto& report : reports) report->add(row);
      }
    }
  }
  std::optional<double> memory_mib;
  if (options.reports_memory) memory_mib = timer.maximum(peak_memory_mib());
  for (const auto& report : reports) report->finish(memory_mib);
  std::fflush(stdout);
  return wrong;
}

}  // namespace plait
