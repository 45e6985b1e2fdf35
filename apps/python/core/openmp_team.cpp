// Plait links no OpenMP runtime, since a second one would bring threads of its own. GNU's, LLVM's
// and Intel's all have the entry point that g++ emits for a parallel region.

#include "apps/python/core/openmp_team.hpp"

#include <dlfcn.h>

namespace plait::python {

Team openmp_team() {
  using Parallel = void(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  auto* parallel = reinterpret_cast<Parallel*>(::dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  auto* own_number = reinterpret_cast<int (*)()>(::dlsym(RTLD_DEFAULT, "omp_get_thread_num"));
  if (parallel == nullptr || own_number == nullptr) return {};
  return [=](const std::function<void(int)>& work) {
    auto body = [&] { work(own_number()); };
    // All the threads, even if fewer would do: GNU's runtime ends those that a region leaves out.
    parallel([](void* data) { (*static_cast<decltype(body)*>(data))(); }, &body, 0, 0);
  };
}

}  // namespace plait::python
