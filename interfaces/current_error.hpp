#pragma once

#include "plait/error.hpp"

namespace plait {

/// Inside a `catch`: whatever was caught, as an `Error`.
Error current_error();

}  // namespace plait
