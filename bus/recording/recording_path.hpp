#pragma once

#include <string>

namespace plait {

/// `PLAIT_RECORD` is the same for all ranks, so its `name` gets a rank's number.
std::string recording_path(const std::string& name, int rank, int ranks);

/// Where this process records: `option`, or else by `PLAIT_RECORD` and its launcher. May be empty.
std::string own_recording_path(const std::string& option = {});

}  // namespace plait
