#include "apps/cli/own_ranks.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "apps/cli/command_actors.hpp"
#include "apps/cli/failure.hpp"
#include "apps/cli/launcher/cpu_shares.hpp"
#include "apps/cli/launcher/job.hpp"
#include "plait/error.hpp"
#include "platform/os/launcher.hpp"
#include "platform/os/variables.hpp"

namespace plait {

OwnRanks::OwnRanks(std::optional<int> ranks, const std::string& topology,
                   const std::string& rank_table)
    : count_(ranks.value_or(2)) {
  if (topology.empty() && rank_table.empty()) return;
  CommandActors host;
  const Topology layout{.super_pods = read_layout(host, topology, rank_table)};
  count_ = layout.size();
  if (count_ > most_local_ranks) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("{} ranks are too many to start on one machine; the limit is {}",
                            count_, most_local_ranks));
  }
  table_.emplace(layout.super_pods);
}

int OwnRanks::run(const std::vector<std::string>& arguments) const {
  if (table_) setenv("PLAIT_TOPOLOGY", table_->path().c_str(), 1);
  JobOrder job{count_, count_ <= allowed_cores(), arguments};
  job.command.insert(job.command.begin(), std::filesystem::read_symlink("/proc/self/exe"));
  const JobEnd end = run_job(job);
  // A rank that exits has given its own reason.
  if (end.cause != JobEnd::Cause::exited) print_failure(describe(end, job));
  return end.exit_code();
}

bool is_rank_of_a_job() {
  return !read_launch().launcher.empty() || (variable("RANK_TABLE_FILE") && variable("RANK_ID"));
}

}  // namespace plait
