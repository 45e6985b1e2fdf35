#pragma once

#include <exception>

#include "plait/error.hpp"

namespace plait::pytorch {

/// As Python's `torch.distributed.DistBackendError`, whose text starts with the kind.
std::exception_ptr for_torch(const Error& error);

/// Runs Python's signal handlers, if this is the main thread, and says whether one raised.
bool signal_handler_raised();

/// Takes that exception, such as `KeyboardInterrupt`; null if there is none.
std::exception_ptr raised_by_signal_handler();

/// Throws the signal handler's exception that caused `error`, or else `error` for torch.
[[noreturn]] void raise_in_python(const Error& error);

}  // namespace plait::pytorch
