#pragma once

#include <string>

#include "bus/handles.hpp"
#include "bus/tap.hpp"
#include "interfaces/log.hpp"

namespace plait {

/// Writes each message at once to the file of `option`, or else of `PLAIT_RECORD`; null if neither
/// names one. The variable is the same for all ranks, so its name gets a rank's number. While
/// another runtime writes that file, this takes the next of `NAME-2`, `NAME-3` and so on.
Tap make_recorder(const std::string& option, const Handles& handles, const Log& log);

}  // namespace plait
