#pragma once

// The loop that checks and times a call. Both sides of the race against MPI use it, so it knows a
// library only as a `Group`.

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <optional>
#include <vector>

#include "apps/cli/measure/trial.hpp"

namespace plait {

/// One rank's view of a library. `with_call(trial, use)` gives `use` a function that makes the
/// trial's call, so that choosing the call is not part of what is timed.
template <class G>
concept Group = requires(G group, const Trial& trial) {
  group.barrier();
  { group.maximum(1.0) } -> std::same_as<double>;
  { group.total(1.0) } -> std::same_as<double>;
  group.with_call(trial, [](auto /*call*/) {});
};

struct Schedule {
  std::size_t warmup_calls = 1;
  std::size_t batches = 7;
  /// The timed calls of all batches together. With none, a batch takes about `batch_us`.
  std::optional<std::size_t> calls = {};
  double batch_us = 5000;
};

struct Measurement {
  /// Of one call: the median over the batches of the slowest rank's mean.
  double time_us = 0;
  /// Elements, over all ranks.
  std::size_t wrong = 0;
};

/// The time that the slowest rank takes for `calls`. Where repeats would drive the data out of
/// range, the clock stops between runs of calls while the input is refilled.
template <class Call>
double time_batch_us(Group auto& group, const Trial& trial, Call& call, std::size_t calls) {
  using Clock = std::chrono::steady_clock;
  const std::size_t longest_run = trial.safe_repeats();
  std::chrono::duration<double, std::micro> elapsed{0};
  while (calls > 0) {
    const std::size_t run = std::min(calls, longest_run);
    if (trial.in_place()) trial.refill();
    group.barrier();
    const auto start = Clock::now();
    for (std::size_t done = 0; done < run; ++done) call();
    elapsed += Clock::now() - start;
    calls -= run;
  }
  return group.maximum(elapsed.count());
}

/// The time per call of each batch. `time_us(calls)` runs a batch and is the same on every rank.
template <class TimeBatch>
std::vector<double> sample_batches(const Schedule& schedule, TimeBatch time_us) {
  std::vector<double> samples;
  if (schedule.calls) {
    std::size_t left = *schedule.calls;
    for (std::size_t batches = std::min(left, schedule.batches); batches > 0; --batches) {
      const std::size_t calls = left / batches;
      samples.push_back(time_us(calls) / static_cast<double>(calls));
      left -= calls;
    }
    return samples;
  }
  // Any batch that is too short starts the series anew with longer ones, so one stall of the
  // machine cannot fix the length too low.
  for (std::size_t calls = 1; samples.size() < schedule.batches;) {
    const double elapsed_us = time_us(calls);
    const double growth = schedule.batch_us / std::max(elapsed_us, schedule.batch_us / 16);
    if (growth < 2) {
      samples.push_back(elapsed_us / static_cast<double>(calls));
    } else {
      samples.clear();
      calls *= static_cast<std::size_t>(growth);
    }
  }
  return samples;
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// Checks a first call, times more, and checks a last one. Every rank must take part.
Measurement measure(Group auto& group, const Trial& trial, const Schedule& schedule) {
  Measurement result;
  group.with_call(trial, [&](auto call) {
    call();
    std::size_t wrong = trial.count_wrong();

    const auto time_us = [&](std::size_t calls) {
      return time_batch_us(group, trial, call, calls);
    };
    time_us(schedule.warmup_calls);
    result.time_us = median(sample_batches(schedule, time_us));

    if (trial.in_place()) time_us(1);
    wrong = std::max(wrong, trial.count_wrong());
    // The total comes from the library under test, which must not be able to hide what we saw.
    result.wrong =
        std::max(wrong, static_cast<std::size_t>(group.total(static_cast<double>(wrong))));
  });
  return result;
}

}  // namespace plait
