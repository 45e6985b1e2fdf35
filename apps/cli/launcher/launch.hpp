#pragma once

#include "apps/cli/launcher/job.hpp"

namespace plait {

/// `plait launch`: runs the job and says which rank failed first. Returns the exit code.
int run_launch(const JobOrder& job);

}  // namespace plait
