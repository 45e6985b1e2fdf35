#pragma once

#include "apps/cli/bench/bench.hpp"
#include "apps/cli/command.hpp"

namespace plait {

/// Gives `plait bench` the flags of nccl-tests, with their short and long names.
void add_nccl_flags(CLI::App& command, BenchOptions& options);

}  // namespace plait
