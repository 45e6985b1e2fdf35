#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace plait::python {

/// Python ends a daemon thread that wants the GIL during the interpreter's exit by unwinding its
/// stack, which C++ frames do not survive. Such a thread waits here for the process to end.
[[noreturn]] inline void park_thread() {
  while (true) ::pause();
}

/// Lets other Python threads run while it lives.
class GilReleased {
 public:
  GilReleased() : thread_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      park_thread();
    }
  }

 private:
  PyThreadState* thread_;
};

/// Runs `work` without the GIL, and passes on what a signal handler raised meanwhile, even if the
/// work succeeded.
template <class Work>
void without_gil(Work work) {
  {
    const GilReleased released;
    work();
  }
  if (PyErr_Occurred() != nullptr) throw nanobind::python_error();
}

}  // namespace plait::python
