#include "apps/python/core/runtime.hpp"

#include <map>

#include "apps/python/signals.hpp"

namespace plait::python {

const Runtime& process_runtime() {
  // Never destroyed: other threads may be in a call while the interpreter exits.
  static auto& by_process = *new std::map<pid_t, Runtime>;
  return by_process.try_emplace(::getpid(), RuntimeOptions{.is_interrupted = signal_handler_raised})
      .first->second;
}

}  // namespace plait::python
