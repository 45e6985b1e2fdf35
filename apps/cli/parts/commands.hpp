#pragma once

// The commands for those who write parts of their own. Each returns the exit code.

#include <string>
#include <vector>

namespace plait {

/// Adds these to `PLAIT_PLUGINS`, for this process and the ranks that it starts. Refuses one that
/// does not load.
void use_plugins(const std::vector<std::string>& paths);

/// `plait check`. If `device` is not empty, only its suite runs.
int run_check(bool with_builtin_parts, const std::string& device, bool json);

/// `plait messages`
int run_messages(const std::string& recording);

/// `plait replay`
int run_replay(const std::string& recording, const std::string& component, bool json);

}  // namespace plait
