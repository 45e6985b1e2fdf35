// `plait.torch._c10d`. It must use torch's own pybind11, in order to know torch's classes.

#include <pybind11/chrono.h>
#include <torch/csrc/utils/pybind.h>

#include "apps/python/c10d/backend.hpp"
#include "apps/python/c10d/masks.hpp"
#include "apps/python/c10d/tuning.hpp"

namespace py = pybind11;
using plait::pytorch::Backend;
using plait::pytorch::CallbackThreads;

PYBIND11_MODULE(_c10d, module) {
  using Unlocked = py::call_guard<py::gil_scoped_release>;

  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
      .def(py::init([](const py::capsule& runtime, const c10::intrusive_ptr<c10d::Store>& store,
                       int rank, int size, std::chrono::milliseconds timeout,
                       const std::string& name) {
        const plait::Runtime& own = *runtime.get_pointer<plait::Runtime>();
        const auto threads = CallbackThreads::of_this_process();
        const py::gil_scoped_release unlocked;
        return c10::make_intrusive<Backend>(own, threads, *store, rank, size, timeout, name);
      }))
      .def("_plait_group", [](Backend& self) { return py::capsule(&self.group()); })
      // torch calls it if the world is bound to a card. Here only a group's own ranks meet.
      .def("perform_nocolor_split", [](const Backend& /*self*/, const py::object& /*card*/) {})
      .def("recent_calls_json", &Backend::recent_calls_json, Unlocked());
  // Older versions of `split_group` copy a backend's options, which only Gloo's and NCCL's show.
  if (const py::object type = module.attr("Backend"); !py::hasattr(type, "options"))
    type.attr("options") = py::none();

  module.def("empty_like", [](const py::capsule& runtime, const at::Tensor& model) {
    const plait::SharedMemory memory =
        runtime.get_pointer<plait::Runtime>()->allocate(model.nbytes());
    return at::from_blob(
        memory.data(), model.sizes(), [memory](void* /*data*/) {}, model.scalar_type());
  });

  module.def("draw_mask", &plait::pytorch::draw_mask, Unlocked());

  plait::pytorch::bind_tuning(module);

  module.def("close_all", [] {
    const auto threads = CallbackThreads::of_this_process();
    const py::gil_scoped_release unlocked;
    plait::python::Group::close_all();
    threads->drain();
  });
}
