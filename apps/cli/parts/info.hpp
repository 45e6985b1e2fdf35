#pragma once

namespace plait {

/// `plait info`: describes this build and this machine. With `ranks`, it also says where `plait
/// launch
/// --pin` would put so many. Returns the exit code.
int run_info(int ranks, bool json);

}  // namespace plait
