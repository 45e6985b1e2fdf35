#pragma once

#include <string>

#include "bus/handles.hpp"
#include "bus/tap.hpp"
#include "interfaces/host/log.hpp"

namespace plait {

/// Writes each message at once to the file. If that fails later, it warns and stops.
Tap make_recorder(const std::string& path, const Handles& handles, const Log& log);

}  // namespace plait
