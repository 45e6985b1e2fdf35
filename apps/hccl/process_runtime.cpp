#include "apps/hccl/process_runtime.hpp"

#include <unistd.h>

#include <mutex>

#include "apps/hccl/boundary.hpp"
#include "apps/hccl/streams.hpp"

namespace plait::hccl {
namespace {

struct Process {
  std::mutex mutex;
  int initializations = 0;
  /// Who started the runtime. A forked child needs its own.
  pid_t starter = 0;
  std::weak_ptr<const Runtime> runtime;
  SharedRuntime until_finalized;
};

/// Never destroyed, since other threads may go on during `exit`.
Process& process() {
  static auto* const state = new Process;
  return *state;
}

}  // namespace

SharedRuntime process_runtime() {
  Process& state = process();
  const std::scoped_lock lock(state.mutex);
  SharedRuntime runtime = state.runtime.lock();
  if (!runtime || state.starter != ::getpid()) {
    state.runtime = runtime = std::make_shared<const Runtime>();
    state.starter = ::getpid();
  }
  return state.until_finalized = runtime;
}

}  // namespace plait::hccl

using namespace plait::hccl;

aclError aclInit(const char* /*config_path*/) {
  return as_acl_call(__func__, [] {
    const std::scoped_lock lock(process().mutex);
    ++process().initializations;
  });
}

aclError aclFinalize() {
  return as_acl_call(__func__, [] {
    Process& state = process();
    std::unique_lock lock(state.mutex);
    if (state.initializations > 0) --state.initializations;
    if (state.initializations > 0) return;
    state.until_finalized.reset();
    lock.unlock();
    destroy_default_streams();
  });
}
