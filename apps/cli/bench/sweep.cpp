#include "apps/cli/bench/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>

#include "apps/cli/bench/report.hpp"
#include "apps/cli/measure/measure.hpp"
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

double largest_error(PlaitGroup& lossy, PlaitGroup& exact, const Trial& trial) {
  const auto result_of = [&](PlaitGroup& group) {
    group.with_call(trial, [](auto call) { call(); });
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

}  // namespace

bool compares_with_automatic(const BenchOptions& options) {
  const std::string setting =
      options.communicator.algorithm.value_or(variable("PLAIT_ALGO").value_or(""));
  return options.compare ||
         names_a_guest(setting, parts_for({}), [](const Algorithm&) { return true; });
}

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
    if (automatic && names_a_guest(row.algorithm, parts, std::mem_fn(&Algorithm::is_lossy)))
      row.error = largest_error(group, *automatic, apart);
    if (automatic) race(row, group, *automatic, apart, schedule);
    if (workload.has_in_place_form()) {
      const Trial in_place(workload, pattern, arena, bytes, Placement::in_place);
      row.in_place = measure(group, in_place, schedule);
    }
    if (!row.error) wrong += row.wrong();
    progress.clear();
    if (workload.rank != 0) continue;
    // Only now, so that a call which is refused leaves no heading behind.
    if (!report)
      report = (options.json ? json_report : table_report)(
          workload, options.device.empty() ? options.buffers : options.device);
    report->add(row);
  }
  if (report) report->finish();
  std::fflush(stdout);
  return wrong;
}

}  // namespace plait
