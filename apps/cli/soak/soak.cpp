#include "apps/cli/soak/soak.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

#include "apps/cli/failure.hpp"
#include "apps/cli/own_ranks.hpp"
#include "apps/cli/progress_line.hpp"
#include "apps/cli/soak/random_calls.hpp"

namespace plait {
namespace {

/// Between two of these, the ranks add up what they have found.
constexpr int calls_in_a_stretch = 1000;

int run_rank(const SoakOptions& options) {
  const Runtime runtime;
  Communicator world = Communicator::from_environment(runtime, options.communicator);
  ProgressLine progress(world.rank() == 0);
  const auto start = std::chrono::steady_clock::now();
  RandomCalls random_calls(runtime, world, options.seed);

  int calls = 0;
  std::size_t wrong = 0;
  while (calls < options.calls && wrong == 0) {
    progress.show("calls", calls, options.calls);
    const int stretch = std::min(calls_in_a_stretch, options.calls - calls);
    const std::size_t own_wrong = random_calls.make(stretch);
    calls += stretch;
    std::array total{own_wrong};
    world.all_reduce(total, total);
    // The total comes from the library under test, which must not be able to hide what we saw.
    wrong = std::max(own_wrong, total[0]);
  }
  progress.clear();

  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  if (world.rank() == 0 && options.json) {
    fmt::print("{{\"ranks\":{},\"seed\":{},\"calls\":{},\"wrong\":{},\"seconds\":{:.3f}}}\n",
               world.size(), options.seed, calls, wrong, time.count());
  } else if (world.rank() == 0) {
    fmt::print("{} calls on {} ranks with seed {} in {:.1f} s: {} wrong elements\n", calls,
               world.size(), options.seed, time.count(), wrong);
  }
  std::fflush(stdout);
  // The launcher ends a job whose rank has failed, so no rank leaves before the report is out.
  world.barrier();
  return wrong == 0 ? 0 : exit_failed;
}

}  // namespace

int run_soak(const SoakOptions& options) {
  if (!options.ranks && options.topology.empty() && is_rank_of_a_job()) return run_rank(options);
  return OwnRanks(options.ranks, options.topology, "").run(options.rank_arguments);
}

}  // namespace plait
