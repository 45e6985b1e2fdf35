#include "platform/devices/cuda/driver.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "plait/error.hpp"
#include "platform/devices/cuda/libraries.hpp"
#include "platform/os/fork.hpp"

namespace plait::cuda {
namespace {

constexpr int least_version = 12000;

[[noreturn]] void refuse_forked_child() {
  throw Error(ErrorKind::invalid_argument,
              "a forked child cannot use CUDA once its parent has; start it as a new program, as "
              "Python's start method \"spawn\" does");
}

const Library& driver_library() {
  static const Library library = [] {
    void* handle = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (handle != nullptr) return Library(handle, "NVIDIA's driver");
    throw Error(ErrorKind::system,
                fmt::format("the device \"cuda\" needs NVIDIA's driver, which is not here ({}); "
                            "install it, or use the device \"cpu\"",
                            ::dlerror()));
  }();
  return library;
}

Driver start_driver() {
  const Library& library = driver_library();
  Driver made;
  library.find<Result(int*)>("cuDriverGetVersion")(&made.version);
  if (made.version < least_version) {
    throw Error(ErrorKind::system,
                fmt::format("NVIDIA's driver is too old: it is for CUDA {}.{}, and Plait needs "
                            "12.0, which is driver 525 or later",
                            made.version / 1000, made.version % 1000 / 10));
  }
#define PLAIT_CUDA_FIND(name, symbol, ...) \
  made.name.attempt = library.find<Result(__VA_ARGS__)>(#symbol);
  PLAIT_CUDA_CALLS(PLAIT_CUDA_FIND)
#undef PLAIT_CUDA_FIND
  const Result result = made.init.attempt(0);
  if (result == not_initialized) refuse_forked_child();
  if (result == no_device) {
    throw Error(ErrorKind::system,
                "NVIDIA's driver finds no card; check CUDA_VISIBLE_DEVICES and nvidia-smi");
  }
  if (result != 0) throw_driver_error(made.init.symbol, result);
  return made;
}

}  // namespace

void throw_driver_error(const char* symbol, Result result) {
  const char* text = nullptr;
  driver_library().find<Result(Result, const char**)>("cuGetErrorString")(result, &text);
  throw Error(ErrorKind::system, fmt::format("CUDA's {} failed with error {}: {}", symbol, result,
                                             text != nullptr ? text : "unknown"));
}

const Driver& driver() {
  static Driver started = start_driver();
  static const Birthplace birthplace;
  if (!birthplace.is_here()) refuse_forked_child();
  return started;
}

}  // namespace plait::cuda
