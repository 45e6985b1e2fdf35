#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "components/collective_planner/trace.hpp"

namespace plait {

/// A device, a server and a super pod.
using Coordinates = std::array<int, level_count>;

/// A step of the whole collective, with one digit for each level, the highest first. Both ends of a
/// link give a frame the same moment, and the moments of one unit of data never fall.
using Moment = std::array<std::uint32_t, level_count>;

/// Puts the steps of all of a recipe's phases into one order.
///
/// A phase counts its steps in its own level's digit. In the digit of a higher level it comes
/// before all of that level's steps on the way up, and after them on the way down. If that level
/// overlaps the lower ones, it comes instead just before the first step that touches the unit, or
/// just after the last. The members of a group agree on that, since they have the same seats on
/// higher levels.
class Timetable {
 public:
  Timetable(const std::vector<Phase>& phases, const std::array<GroupSeat, level_count>& seats);

  /// Whether the phase is the one of the highest level.
  [[nodiscard]] bool is_top(std::size_t phase) const { return phase == top_; }
  [[nodiscard]] Moment moment_of(std::size_t phase, std::uint32_t step,
                                 const Coordinates& unit) const;

 private:
  std::vector<int> levels_;
  std::size_t top_ = 0;
  /// Each level's digit for lower phases, by the unit's coordinate modulo the list's length.
  std::array<std::vector<std::uint32_t>, level_count> going_up_;
  std::array<std::vector<std::uint32_t>, level_count> going_down_;
};

}  // namespace plait
