#pragma once

#include <cstdint>
#include <string>

#include "plait/graph.hpp"

namespace plait {

struct Comparison {
  /// Why nothing was compared, or empty.
  std::string skipped = {};
  std::size_t compared = 0;
  std::size_t wrong = 0;
  /// Names the element and both values.
  std::string first_wrong = {};
};

/// Interprets two graphs with the same ports on the same seeded inputs. Integers must be equal, and
/// floats as close as rounding in the graphs' narrowest type explains. Unless it is `patient`, it
/// skips graphs that would take more than a few seconds.
Comparison compare_values(const Graph& before, const Graph& after, std::uint32_t seed, bool patient,
                          std::vector<SizeValue> sizes = {});

}  // namespace plait
