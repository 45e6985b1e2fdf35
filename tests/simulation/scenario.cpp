#include "tests/simulation/scenario.hpp"

#include <array>

#include "tests/support/dice.hpp"

namespace plait::simulation {

using namespace std::chrono_literals;

Scenario::Scenario(int number, const Faults& wanted) : seed(number), faults(wanted) {
  kit::Dice dice(seed);
  size = 2 + dice.below(6);
  topology.super_pods.resize(1 + dice.below(2));
  for (int rank = 0; rank < size; ++rank)
    topology.super_pods[rank * topology.super_pods.size() / size].push_back({rank});
  algorithm = std::array{"", "flat:ring", "NHR", "H-D_R"}[dice.below(4)];

  constexpr std::array collectives{Collective::all_reduce, Collective::broadcast,
                                   Collective::reduce_scatter, Collective::all_gather,
                                   Collective::all_to_all};
  for (int count = 3 + dice.below(4); count > 0; --count) {
    Step step{.collective = collectives[dice.below(collectives.size())],
              .bytes = std::size_t{64} + dice.below(dice.one_in(8) ? 300'000 : 8000),
              .root = dice.below(size),
              .in_place = dice.one_in(2)};
    // Only a collective has a number by which the others can tell who is late for it.
    if (dice.one_in(4) && faults.fate != Fate::never_calls) step.collective.reset();
    // So that every rank needs every other in the end.
    if (count == 1) step.collective = Collective::all_reduce;
    steps.push_back(step);
  }

  // A call that vanishes takes seconds to be made again, and several may in a row.
  const bool mends = faults.retry && faults.breaks;
  heartbeat_limit = mends ? 30s : 2s;
  timeout = mends ? 60s : 10s;

  const auto moment = [&] {
    const int span = 20 << dice.below(4);
    return Milliseconds(dice.below(span));
  };
  for (int count = faults.breaks ? 1 + dice.below(faults.retry ? 20 : 2) : 0; count > 0; --count)
    break_times.push_back(moment());
  if (faults.fate != Fate::none) victim = dice.below(size);
  if (loses_victim()) fatal_time = moment();
  if (faults.fate == Fate::never_calls) fatal_step = dice.below(steps.size());
}

}  // namespace plait::simulation
