#pragma once

// How Ctrl-C reaches a thread that waits without the GIL.

#include <Python.h>
#include <unistd.h>

namespace plait::python {

/// Python runs signal handlers only there.
inline bool is_main_thread() { return ::gettid() == ::getpid(); }

/// Runs the handlers of the signals that have come. If one raises, its exception stays set on this
/// thread, and whoever returns to Python next must pass it on.
inline bool signal_handler_raised() {
  if (!is_main_thread() || Py_IsInitialized() == 0) return false;
  const PyGILState_STATE gil = PyGILState_Ensure();
  const bool raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  PyGILState_Release(gil);
  return raised;
}

}  // namespace plait::python
