#pragma once

// An operator is one file here, and its two mentions below.

#include <array>

#include "interfaces/graph/operator.hpp"

namespace plait::operators {

Operator concat();
Operator cumsum();
Operator layer_norm();
Operator mean();
Operator rms_norm();
Operator softmax();

inline constexpr std::array all{concat, cumsum, layer_norm, mean, rms_norm, softmax};

}  // namespace plait::operators
