#include "interfaces/graph/split.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "interfaces/graph/shape.hpp"

namespace plait {

std::vector<std::uint64_t> sizes_of(std::span<const Gradient> gradients) {
  std::vector<std::uint64_t> bytes(gradients.size());
  std::ranges::transform(gradients, bytes.begin(), &Gradient::bytes);
  return bytes;
}

Split split_by_size(std::span<const std::uint64_t> bytes, std::uint64_t bucket_bytes) {
  Split split;
  std::uint64_t held = 0;
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    held += bytes[index];
    if (held < bucket_bytes) continue;
    split.push_back(static_cast<int>(index));
    held = 0;
  }
  return split_by_indices(bytes.size(), split);
}

Split split_by_percentages(std::span<const std::uint64_t> bytes, std::span<const double> shares) {
  const auto is_positive = [](double share) { return share > 0; };
  if (!std::ranges::all_of(shares, is_positive) ||
      std::abs(std::reduce(shares.begin(), shares.end()) - 100) > 0.1) {
    ir::refuse(fmt::format("the split's percentages are {}, but must be positive and add up to 100",
                           fmt::join(shares, ", ")));
  }
  if (bytes.empty()) return {};
  std::vector<double> ends(bytes.begin(), bytes.end());
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  Split split;
  double share_so_far = 0;
  for (const double share : shares.first(shares.size() - 1)) {
    share_so_far += share;
    const auto distance = [&](double end) {
      return std::abs(end - (ends.back() * share_so_far / 100));
    };
    // A cut lies between two gradients, so none follows the last.
    const auto cut = std::ranges::min_element(ends.begin(), ends.end() - 1, {}, distance);
    const auto last = static_cast<int>(cut - ends.begin());
    if (split.empty() || last > split.back()) split.push_back(last);
  }
  return split_by_indices(bytes.size(), split);
}

Split split_by_indices(std::size_t gradients, std::span<const int> indices) {
  Split split(indices.begin(), indices.end());
  if (!split.empty() && (split[0] < 0 || std::cmp_greater_equal(split.back(), gradients) ||
                         std::ranges::adjacent_find(split, std::greater_equal()) != split.end())) {
    ir::refuse(
        fmt::format("the split's indices are {}, but must rise, from 0 up, and name {} gradients",
                    fmt::join(split, ", "), gradients));
  }
  const int last = static_cast<int>(gradients) - 1;
  if (last >= 0 && (split.empty() || split.back() != last)) split.push_back(last);
  return split;
}

Split default_split(std::span<const std::uint64_t> bytes) {
  return split_by_percentages(bytes, std::array{96.54, 3.46});
}

}  // namespace plait
