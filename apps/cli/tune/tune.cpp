#include "apps/cli/tune/tune.hpp"

#include <fmt/format.h>

#include "apps/cli/command_files.hpp"
#include "apps/cli/own_ranks.hpp"
#include "apps/cli/progress_line.hpp"
#include "apps/cli/tune/predicted_cost.hpp"
#include "apps/cli/tune/report.hpp"
#include "apps/library/tuning/agreement.hpp"
#include "apps/library/tuning/measured_cost.hpp"
#include "plait/error.hpp"

namespace plait {

namespace {

/// A folder stands for its own profiles, or else for its one file of HCCL's.
std::filesystem::path profiles_in(const std::filesystem::path& path) {
  std::error_code unknown;
  if (!is_directory(path, unknown)) return path;
  std::vector<std::filesystem::path> found;
  for (const auto& entry : std::filesystem::directory_iterator(path, unknown)) {
    if (entry.path().string().ends_with(profiles_name)) found.push_back(entry.path());
  }
  return found.size() == 1 ? found[0] : path / profiles_name;
}

}  // namespace

int run_tune(const TuneOptions& options) {
  const std::filesystem::path file = profiles_in(options.profile);
  files_of_printing_command().reads("the profile", file);
  const Profile profile = read_profile(file, options.model);
  if (options.latency_us && options.bandwidth_gbs) {
    CommandActors host;
    print_tuning(
        host, profile,
        {.samples = {}, .latency_us = *options.latency_us, .bandwidth_gbs = *options.bandwidth_gbs},
        fmt::format("{} us + {} GB/s", *options.latency_us, *options.bandwidth_gbs), options.json);
    return 0;
  }
  if (!options.topology.empty() || !options.rank_table.empty()) {
    CommandActors host;
    const Topology layout{.super_pods = read_layout(host, options.topology, options.rank_table)};
    print_tuning(host, profile, predicted_cost(host, layout.super_pods),
                 fmt::format("predicted for {} ranks", layout.size()), options.json);
    return 0;
  }
  if (options.ranks || !is_rank_of_a_job()) {
    if (!is_regular_file(file)) {
      throw Error(ErrorKind::invalid_argument,
                  "the ranks that measure cannot all read a pipe; save the profile as a file");
    }
    return OwnRanks(options.ranks, "", "").run(options.rank_arguments);
  }
  const Runtime runtime;
  Communicator world = Communicator::from_environment(runtime, options.communicator);
  check_same_model(world, profile.gradients);
  ProgressLine progress(world.rank() == 0);
  const BucketTimes cost = measured_cost(world, profile.gradients, [&](std::uint64_t bytes) {
    progress.show(fmt::format("timing buckets of {} B", bytes));
  });
  progress.clear();
  if (world.rank() != 0) return 0;
  CommandActors host;
  print_tuning(host, profile, cost, fmt::format("measured on {} ranks", world.size()),
               options.json);
  return 0;
}

}  // namespace plait
