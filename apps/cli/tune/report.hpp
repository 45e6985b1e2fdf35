#pragma once

#include <string>

#include "apps/library/tuning/bucket_cost.hpp"
#include "apps/library/tuning/profile.hpp"

namespace plait {

/// Prints the best split beside the usual ones. `origin` says where the cost comes from.
void print_tuning(const Profile& profile, const BucketCost& cost, const std::string& origin,
                  bool json);

}  // namespace plait
