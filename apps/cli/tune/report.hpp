#pragma once

#include <string>

#include "apps/cli/command_actors.hpp"
#include "apps/library/tuning/split_problem.hpp"
#include "platform/formats/gradient_profile.hpp"

namespace plait {

/// Prints the best split beside the usual ones. `origin` says where the cost comes from.
void print_tuning(CommandActors& host, const Profile& profile, const BucketTimes& cost,
                  const std::string& origin, bool json);

}  // namespace plait
