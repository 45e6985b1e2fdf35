#include "apps/cli/launcher/launch.hpp"

#include "apps/cli/failure.hpp"

namespace plait {

int run_launch(const JobOrder& job) {
  const JobEnd end = run_job(job);
  if (end.exit_code() != 0) print_failure(describe(end, job));
  return end.exit_code();
}

}  // namespace plait
