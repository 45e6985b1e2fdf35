#pragma once

#include <set>
#include <string>
#include <vector>

namespace plait {

/// Entries of the form `NAME=value`.
using Environment = std::set<std::string>;

/// The variables with which this process's parent was started, then its parent's, and so on, until
/// one may not be read.
std::vector<Environment> environments_of_ancestors();

}  // namespace plait
