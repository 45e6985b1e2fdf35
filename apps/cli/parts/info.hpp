#pragma once

namespace plait {

/// `plait info`: describes this build and this machine. Returns the exit code.
int run_info(bool json);

}  // namespace plait
