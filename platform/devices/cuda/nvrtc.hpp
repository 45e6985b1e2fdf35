#pragma once

#include <cstddef>
#include <string>

namespace plait::cuda {

using NvrtcProgram = struct NvrtcProgramState*;

// As in driver.hpp.
#define PLAIT_NVRTC_CALLS(X)                                                                      \
  X(version, nvrtcVersion, int*, int*)                                                            \
  X(create, nvrtcCreateProgram, NvrtcProgram*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                                           \
  X(destroy, nvrtcDestroyProgram, NvrtcProgram*)                                                  \
  X(compile, nvrtcCompileProgram, NvrtcProgram, int, const char* const*)                          \
  X(log_size, nvrtcGetProgramLogSize, NvrtcProgram, std::size_t*)                                 \
  X(log, nvrtcGetProgramLog, NvrtcProgram, char*)                                                 \
  X(code_size, nvrtcGetCUBINSize, NvrtcProgram, std::size_t*)                                     \
  X(code, nvrtcGetCUBIN, NvrtcProgram, char*)

/// CUDA C++ with one kernel, which is `extern "C"` and takes one struct. It may include the
/// headers of the folder `kernels` by their names.
struct Source {
  std::string name;
  std::string text;
};

/// Machine code for a card of that capability. It takes a while. Throws with the compiler's log.
std::string compile_source(const Source& source, int capability);
/// All that the result of that depends on.
std::string describe_compilation(const Source& source, int capability);

}  // namespace plait::cuda
