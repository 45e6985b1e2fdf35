#include "apps/cli/bench/call_timer.hpp"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

namespace plait {
namespace {

/// Each takes memory until it has run.
constexpr std::size_t most_queued_calls = 4096;

/// After the exchange at distance d, a rank has the 2d blocks of its part of the cube.
std::vector<std::pair<Send, Receive>> hypercube_exchanges(const Trial& trial) {
  const auto blocks_around = [&](int rank, int count) {
    const std::size_t block = trial.layout().count;
    const std::size_t first = rank - (rank % count);
    Buffer part = trial.output();
    part.data = static_cast<std::byte*>(part.data) + (first * block * size_of(part.type));
    part.count = count * block;
    return part;
  };
  const int rank = trial.workload().rank;
  std::vector<std::pair<Send, Receive>> exchanges;
  if (!trial.in_place())
    exchanges.emplace_back(Send{trial.input(), rank}, Receive{blocks_around(rank, 1), rank});
  for (int distance = 1; distance < trial.workload().ranks; distance *= 2) {
    const int peer = rank ^ distance;
    exchanges.emplace_back(Send{blocks_around(rank, distance), peer},
                           Receive{blocks_around(peer, distance), peer});
  }
  return exchanges;
}

}  // namespace

CallTimer::CallTimer(const Runtime& runtime, Communicator& world, Communicator& referee,
                     const Timing& timing)
    : world_(&world), referee_(referee), timing_(timing) {
  if (timing.waiting == Waiting::after_all || timing.waiting == Waiting::after_each_iteration)
    stream_.emplace(runtime);
}

template <class Use>
void CallTimer::with_call(const Trial& trial, Use use) {
  const CallOptions how = stream_ ? CallOptions(*stream_) : CallOptions();
  if (!timing_.is_hypercube) return PlaitGroup(*world_, how).with_call(trial, use);
  const auto exchanges = hypercube_exchanges(trial);
  use([&] {
    for (const auto& [send, receive] : exchanges)
      world_->batch_send_receive({&send, 1}, {&receive, 1}, how);
  });
}

/// The clock stops between runs of calls: to refill an input that repeats would drive out of range,
/// to keep a stream short, or because an iteration has ended.
template <class Call>
double CallTimer::batch_us(const Trial& trial, Call& call, std::size_t calls) {
  using Clock = std::chrono::steady_clock;
  std::size_t longest_run = trial.safe_repeats();
  if (stream_) longest_run = std::min(longest_run, most_queued_calls);
  if (timing_.waiting == Waiting::after_each_iteration)
    longest_run = std::min(longest_run, timing_.calls_per_iteration);
  const bool has_barriers = timing_.waiting == Waiting::after_each_with_barrier;

  std::chrono::duration<double, std::micro> elapsed{0};
  while (calls > 0) {
    const std::size_t run = std::min(calls, longest_run);
    if (trial.in_place()) trial.refill();
    referee_.barrier();
    const auto start = Clock::now();
    for (std::size_t done = 0; done < run; ++done) {
      call();
      if (has_barriers) referee_.barrier();
    }
    if (stream_ && !timing_.times_issuing) stream_->synchronize();
    elapsed += Clock::now() - start;
    if (stream_) stream_->synchronize();
    calls -= run;
  }
  return elapsed.count();
}

double CallTimer::average(double own) {
  switch (timing_.average) {
    case Average::first_rank:
      return referee_.total(world_->rank() == 0 ? own : 0);
    case Average::mean:
      return referee_.total(own) / world_->size();
    case Average::fastest:
      return -referee_.maximum(-own);
    case Average::slowest:
      break;
  }
  return referee_.maximum(own);
}

void CallTimer::call_once(const Trial& trial) {
  with_call(trial, [](auto call) { call(); });
  if (stream_) stream_->synchronize();
}

std::string CallTimer::algorithm_of(const Trial& trial) {
  if (!trial.workload().collective || timing_.is_hypercube) return "direct";
  call_once(trial);
  return world_->last_algorithm();
}

Measurement CallTimer::measure(const Trial& trial) {
  std::size_t wrong = 0;
  for (std::size_t check = 0; check < timing_.checks; ++check) {
    if (check > 0) trial.reset();
    call_once(trial);
    wrong = std::max(wrong, trial.count_wrong());
  }
  Measurement result;
  with_call(trial, [&](auto call) {
    const std::size_t calls = timing_.calls_per_iteration;
    const auto time_us = [&](std::size_t iterations) {
      return average(batch_us(trial, call, iterations * calls));
    };
    time_us(timing_.schedule.warmup_calls);
    result.time_us = median(sample_batches(timing_.schedule, time_us)) / static_cast<double>(calls);
    if (trial.in_place()) batch_us(trial, call, 1);
  });
  if (timing_.checks > 0) wrong = std::max(wrong, trial.count_wrong());
  // A fault of the total must not hide what this rank saw.
  const double total = referee_.total(static_cast<double>(wrong));
  result.wrong = std::max(wrong, static_cast<std::size_t>(total));
  return result;
}

}  // namespace plait
