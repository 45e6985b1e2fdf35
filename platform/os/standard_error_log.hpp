#pragma once

#include <string_view>

#include "interfaces/host/log.hpp"

namespace plait {

/// `level` is `off`, `warn` or `info`; anything else throws.
Log::Sink standard_error_log(std::string_view level);

}  // namespace plait
