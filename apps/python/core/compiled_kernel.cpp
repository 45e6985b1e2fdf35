// What a `plait.Kernel` has for each set of its constants and options.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "apps/python/core/card.hpp"
#include "apps/python/core/gil.hpp"
#include "apps/python/core/graph_arguments.hpp"
#include "apps/python/core/graph_groups.hpp"
#include "apps/python/core/kernel_arguments.hpp"
#include "apps/python/core/openmp_team.hpp"
#include "apps/python/core/recording.hpp"
#include "apps/python/core/runtime.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

/// Each call brings the function that records. Held here, it would hide a cycle from the collector.
thread_local nb::handle recorder;

void record_for_call(KernelBuilder& kernel, const std::vector<Tensor>& tensors) {
  const nb::gil_scoped_acquire gil;
  record_with(recorder, kernel, tensors);
}

struct BoundKernel {
  Kernel kernel;
  CompileOptions options;
  /// Whether it has been given no device, and so runs where its arguments lie.
  bool follows_arguments = false;
  TileHints hints;
  GraphGroups groups;
  /// A forked child compiles its own.
  std::shared_ptr<CompiledKernel> compiled = {};
  std::shared_ptr<CompiledKernel> compiled_for_card = {};
  pid_t process = 0;

  /// Calls `act(compiled, views)` without the GIL.
  template <class Act>
  void use(nb::handle record, const KernelArguments& arguments, Act act) {
    if (const pid_t now = ::getpid(); process != now) {
      const Runtime& runtime = process_runtime();
      without_gil([&] { groups.in_turn([&] { options.groups = groups.communicators(); }); });
      if (process != 0 && process != now) options.team = {};  // GNU's OpenMP hangs after a fork.
      if (process != now) {
        compiled = std::make_shared<CompiledKernel>(runtime, kernel, options, hints);
        compiled_for_card =
            std::make_shared<CompiledKernel>(runtime, kernel, for_card(options), hints);
      }
      process = now;
    }
    recorder = record;
    const bool is_on_card =
        follows_arguments ? arguments.card.has_value() : options.device == "cuda";
    const auto work = [&] { act(is_on_card ? *compiled_for_card : *compiled, arguments.views); };
    without_gil([&] { groups.in_turn(std::cref(work)); });
  }
};

void make_kernel(BoundKernel* self, nb::handle name, nb::handle line, nb::handle parameters,
                 const std::optional<std::string>& device, std::string profile, int threads,
                 bool deterministic, bool openmp, bool allow_tf32, nb::handle groups,
                 nb::handle cube_tile, nb::handle vector_tile, std::optional<bool> split_k) {
  new (self) BoundKernel{
      kernel_from(name, line, parameters, record_for_call),
      {.profile = std::move(profile),
       .threads = threads,
       .deterministic = deterministic,
       .team = openmp ? openmp_team() : Team(),
       .device = device.value_or("cpu"),
       .allow_tf32 = allow_tf32},
      !device,
      {integers_of(cube_tile, "cube_tile"), integers_of(vector_tile, "vector_tile"), split_k},
      GraphGroups(groups)};
}

void run_kernel(BoundKernel& self, nb::handle record, nb::handle arrays) {
  const KernelArguments arguments(self.kernel, arrays);
  const Runtime* runtime = arguments.card ? &process_runtime() : nullptr;
  std::vector<bool> is_written;
  self.use(record, arguments, [&](const CompiledKernel& kernel, const auto& views) {
    is_written = arguments.card ? kernel.launch(arguments.card->stream, views) : kernel.run(views);
    if (arguments.card) end_launch(*runtime, *arguments.card);
  });
  arguments.note_writes(is_written);
}

template <class Result>
auto asking(Result (CompiledKernel::*method)(CompiledKernel::Arguments) const) {
  return [method](BoundKernel& self, nb::handle record, nb::handle arrays) {
    std::optional<Result> result;
    const KernelArguments arguments(self.kernel, arrays);
    const Runtime& runtime = process_runtime();
    self.use(record, arguments, [&](const CompiledKernel& kernel, const auto& views) {
      for (const ArrayView& view : views) {
        if (view.device == DeviceId::cuda && view.data != nullptr)
          await_card(runtime, view.data, *arguments.card);
      }
      result.emplace((kernel.*method)(views));
    });
    return std::move(result).value();
  };
}

}  // namespace

void bind_compiled_kernel(nb::module_& module) {
  const CompileOptions usual;
  nb::class_<BoundKernel>(module, "CompiledKernel")
      .def("__init__", make_kernel, "name"_a, "line"_a, "parameters"_a, nb::kw_only(),
           "device"_a = nb::none(), "profile"_a = usual.profile, "threads"_a = 0,
           "deterministic"_a = false, "openmp"_a = false, "allow_tf32"_a = false,
           "groups"_a = nb::none(), "cube_tile"_a = nb::none(), "vector_tile"_a = nb::none(),
           "split_k"_a = nb::none())
      .def("run", run_kernel)
      .def("graph", asking(&CompiledKernel::graph))
      .def("time", asking(&CompiledKernel::time))
      .def("timeline", asking(&CompiledKernel::timeline));
}

}  // namespace plait::python
