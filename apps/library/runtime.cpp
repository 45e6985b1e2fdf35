#include "plait/runtime.hpp"

#include <fmt/format.h>

#include "apps/library/access.hpp"
#include "apps/library/runtime_core.hpp"
#include "bus/host.hpp"

namespace plait {

using detail::Access;

const std::shared_ptr<RuntimeCore>& Access::core(const Runtime& runtime) {
  if (!runtime.lease_) refuse_moved_from("runtime");
  if (!runtime.lease_->core()->birthplace.is_here()) refuse_inherited("runtime");
  return runtime.lease_->core();
}

void Access::refuse_moved_from(const char* what) {
  throw Error(ErrorKind::invalid_argument, fmt::format("this {} has been moved from", what));
}

void Access::refuse_inherited(const char* what) {
  throw Error(
      ErrorKind::invalid_argument,
      fmt::format(
          "this {} belongs to the process that forked this one; a child needs a runtime of its own",
          what));
}

Runtime::Runtime(const RuntimeOptions& options)
    : lease_(std::make_shared<detail::RuntimeLease>(std::make_shared<RuntimeCore>(options))) {}

SharedMemory Runtime::allocate(std::size_t bytes) const {
  SharedMemory memory;
  memory.memory_ = Access::core(*this)->heap().allocate(bytes);
  memory.bytes_ = bytes;
  return memory;
}

Payload ask(const Runtime& runtime, std::string_view actor, const Payload& request,
            Milliseconds timeout) {
  RuntimeCore& core = *Access::core(runtime);
  return core.bus().ask_and_wait(actor, request, timeout, [&] { core.check_interrupt(); });
}

const char* version() { return PLAIT_VERSION; }

}  // namespace plait
