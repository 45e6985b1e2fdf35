#include "apps/python/c10d/tuning.hpp"

#include <pybind11/functional.h>
#include <torch/csrc/utils/pybind.h>

#include <torch/csrc/distributed/c10d/reducer.hpp>

#include "apps/python/c10d/backend.hpp"
#include "apps/python/c10d/errors.hpp"
#include "apps/python/c10d/staging.hpp"

namespace plait::pytorch {
namespace {

namespace py = pybind11;

/// Each parameter, and the nanoseconds from the gradient before to its own.
using TimedParameters = std::vector<std::pair<at::Tensor, std::int64_t>>;

/// Calls `tune(communicator, gradients)` without the GIL.
auto on_communicator(Backend& backend, const TimedParameters& parameters, const auto& tune) {
  std::vector<Gradient> gradients;
  for (const auto& [parameter, time_ns] : parameters) {
    gradients.push_back(
        {elements_of(parameter).type, parameter.nbytes(), std::chrono::nanoseconds(time_ns)});
  }
  const py::gil_scoped_release unlocked;
  try {
    return backend.group().ask([&](Communicator& group) { return tune(group, gradients); });
  } catch (const Error& error) {
    raise_in_python(error);
  }
}

/// The reducer takes exact buckets, but only a subclass can keep it from replacing them with its
/// own after the next step.
struct ReducerAccess : c10d::Reducer {
  static void set_buckets(Reducer& reducer, std::vector<std::vector<std::size_t>> buckets) {
    reducer.initialize_buckets(std::move(buckets));
    reducer.*& ReducerAccess::has_rebuilt_bucket_ = true;
    (reducer.*&ReducerAccess::rebuilt_params_).clear();
    (reducer.*&ReducerAccess::rebuilt_param_indices_).clear();
  }
};

}  // namespace

void bind_tuning(py::module_& module) {
  module.def("tune_split",
             [](Backend& backend, const TimedParameters& parameters, const std::string& folder,
                const std::function<void(const Split&)>& use, const std::function<void()>& step) {
               return on_communicator(backend, parameters, [&](auto& group, const auto& gradients) {
                 return tune_split(group, gradients, folder, use, step);
               });
             });
  module.def("tuned_split",
             [](Backend& backend, const TimedParameters& parameters, const std::string& folder) {
               return on_communicator(backend, parameters, [&](auto& group, const auto& gradients) {
                 return tuned_split(group, gradients, folder);
               });
             });
  module.def("set_buckets", &ReducerAccess::set_buckets, py::call_guard<py::gil_scoped_release>());
}

}  // namespace plait::pytorch
