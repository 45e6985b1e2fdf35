#pragma once

#include <string>

#include "bus/handles.hpp"
#include "bus/tap.hpp"
#include "interfaces/host/log.hpp"

namespace plait {

/// `PLAIT_RECORD` is the same for all ranks, so its `name` gets a rank's number.
std::string recording_path(const std::string& name, int rank, int ranks);
/// That of this process, by its launcher.
std::string own_recording_path(const std::string& name);

/// Writes each message at once to the file of `option`, or else of `PLAIT_RECORD`; null if neither
/// names one.
Tap make_recorder(const std::string& option, const Handles& handles, const Log& log);

}  // namespace plait
