#pragma once

#include "plait/graph.hpp"

namespace plait::python {

/// The threads of the OpenMP runtime that this process has loaded, as torch does; or else empty.
Team openmp_team();

}  // namespace plait::python
