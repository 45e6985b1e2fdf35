// What it costs a rank to join a job: time, resident memory and descriptors, until its first
// barrier, and until it has also done an all-reduce and an all-to-all of 1 MiB. Rank 0 prints the
// most of any rank.
//
//     plait launch --ranks N -- scaling

#include <array>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "plait/plait.hpp"

namespace {

/// Milliseconds, MiB and descriptors.
using Costs = std::array<double, 3>;

Costs costs_so_far() {
  double resident_kib = 0;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (double kib = 0; (word == "RssAnon:" || word == "RssShmem:") && status >> kib)
      resident_kib += kib;
  }
  const std::filesystem::directory_iterator descriptors("/proc/self/fd");
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return {std::chrono::duration<double, std::milli>(time).count(), resident_kib / 1024,
          static_cast<double>(std::distance(descriptors, {}))};
}

}  // namespace

int main() {
  std::vector<float> values(std::size_t{1} << 18U, 1);
  std::vector<float> results(values.size());
  const Costs before = costs_so_far();
  const plait::Runtime runtime;
  auto world = plait::Communicator::from_environment(runtime);
  world.barrier();
  Costs joined = costs_so_far();
  const std::size_t count = values.size() / world.size() * world.size();
  world.all_reduce(values, results);
  world.all_to_all(std::span(values).first(count), std::span(results).first(count));
  Costs used = costs_so_far();

  // The clock starts when the last rank does, since launching is not Plait's time.
  Costs start = before;
  world.all_reduce(std::span(start).first(1), std::span(start).first(1), plait::Op::max);
  for (Costs* costs : {&joined, &used}) {
    for (std::size_t i = 0; i < start.size(); ++i) (*costs)[i] -= start[i];
    world.all_reduce(*costs, *costs, plait::Op::max);
  }
  if (world.rank() != 0) return 0;
  std::printf(
      "Table: What a job of Plait adds to its fullest rank\n\n"
      "| ranks | start-up, in ms | MiB | MiB after use | descriptors after use |\n"
      "|---|---|---|---|---|\n"
      "| %d | %.0f | %.1f | %.1f | %.0f |\n",
      world.size(), joined[0], joined[1], used[1], used[2]);
}
