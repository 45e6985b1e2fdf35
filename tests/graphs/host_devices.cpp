#include "tests/graphs/runs.hpp"

const std::vector<const char*> plait::kit::devices{"cpu", "reference"};
