#pragma once

#include <string>

namespace plait {

/// As errors and the manual write it.
inline constexpr const char* user_secret_file = "~/.plait/secret";

/// What that file holds. The first process that needs it makes it, so hosts that share a home
/// directory agree. Throws, and says what to set, if it cannot be had or others could know it.
std::string user_secret();

}  // namespace plait
