#pragma once

#include <memory>

#include "plait/runtime.hpp"

namespace plait::hccl {

using SharedRuntime = std::shared_ptr<const Runtime>;

/// The one runtime of all ranks in this process, started on first use. It stays the process's
/// runtime for as long as anything holds it, also past `aclFinalize`.
SharedRuntime process_runtime();

}  // namespace plait::hccl
