#include "apps/python/core/runtime.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <map>

#include "apps/python/core/errors.hpp"
#include "apps/python/core/gil.hpp"
#include "apps/python/signals.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

std::string create_root_token(const std::string& reach) {
  if (reach != "host" && reach != "network")
    refuse_value("reach is \"" + reach + R"("; give "host" or "network")");
  const Runtime& runtime = process_runtime();
  std::string token;
  without_gil(
      [&] { token = runtime.create_root_token(reach == "host" ? Reach::host : Reach::network); });
  return token;
}

nb::ndarray<nb::numpy, std::uint8_t> allocate(std::size_t bytes) {
  const Runtime& runtime = process_runtime();
  auto memory = std::make_unique<SharedMemory>();
  without_gil([&] { *memory = runtime.allocate(bytes); });
  void* data = memory->data();
  const nb::capsule owner(memory.release(),
                          [](void* held) noexcept { delete static_cast<SharedMemory*>(held); });
  return {data, {bytes}, owner};
}

}  // namespace

const Runtime& process_runtime() {
  // Never destroyed: other threads may be in a call while the interpreter exits.
  static auto& by_process = *new std::map<pid_t, Runtime>;
  return by_process.try_emplace(::getpid(), RuntimeOptions{.is_interrupted = signal_handler_raised})
      .first->second;
}

void bind_runtime(nb::module_& module) {
  module.attr("__version__") = version();
  module.def("runtime", [] { return nb::capsule(&process_runtime()); });
  module.def("allocate", allocate, "size"_a);
  module.def("create_root_token", create_root_token, "reach"_a = "host",
             "A line of text for Communicator.from_token, good for one group while this process "
             "lives. It holds the job's secret. Ranks on other hosts need reach=\"network\".");
}

}  // namespace plait::python
