#pragma once

#include <nanobind/nanobind.h>

namespace plait::python {

/// Has every function and method that the module has so far answer wrong arguments with a sentence,
/// where nanobind would list its signatures. mpi4py's names then say what Plait calls them.
void explain_mistakes(nanobind::module_& module);

}  // namespace plait::python
