#include "apps/library/tuning/contest.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace plait {

std::size_t hold_contest(std::size_t candidates, const std::function<double(std::size_t)>& time) {
  constexpr std::size_t rounds = 9;
  constexpr int most_losses = 2;
  constexpr double least_gain = 0.01;

  std::vector<std::size_t> field(candidates);
  std::iota(field.begin(), field.end(), 0);
  // To candidate 0 in the same round, since a machine's speed drifts.
  std::vector<std::vector<double>> ratios(candidates);
  std::vector<double> times(candidates);
  for (std::size_t round = 0; round < rounds && field.size() > 1; ++round) {
    for (const std::size_t candidate : field) times[candidate] = time(candidate);
    for (const std::size_t candidate : field) {
      ratios[candidate].push_back(times[candidate] / times[0]);
    }
    std::erase_if(field, [&](std::size_t candidate) {
      const auto is_loss = [](double ratio) { return !(ratio < 1); };
      return candidate != 0 && std::ranges::count_if(ratios[candidate], is_loss) > most_losses;
    });
    std::ranges::rotate(field, field.begin() + 1);
  }

  std::size_t winner = 0;
  double to_beat = 1 - least_gain;
  for (const std::size_t candidate : field) {
    if (candidate == 0) continue;
    std::ranges::sort(ratios[candidate]);
    const double median = ratios[candidate][rounds / 2];
    if (median < to_beat) {
      winner = candidate;
      to_beat = median;
    }
  }
  return winner;
}

}  // namespace plait
