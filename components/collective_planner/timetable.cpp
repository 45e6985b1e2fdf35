#include "components/collective_planner/timetable.hpp"

#include <algorithm>

namespace plait {
namespace {

constexpr std::uint32_t at_the_start = 0;
constexpr std::uint32_t at_the_end = UINT32_MAX;
constexpr std::uint32_t just_before(std::uint32_t step) { return (3 * step) + 1; }
constexpr std::uint32_t during(std::uint32_t step) { return just_before(step) + 1; }
constexpr std::uint32_t just_after(std::uint32_t step) { return during(step) + 1; }

}  // namespace

Timetable::Timetable(const std::vector<Phase>& phases,
                     const std::array<GroupSeat, level_count>& seats) {
  going_up_.fill({at_the_start});
  going_down_.fill({at_the_end});
  top_ = std::ranges::max_element(phases, {}, &Phase::level) - phases.begin();
  for (std::size_t index = 0; index < phases.size(); ++index) {
    const Phase& phase = phases[index];
    levels_.push_back(phase.level);
    if (!phase.algorithm->overlaps_lower_levels()) continue;
    const GroupSeat& seat = seats[phase.level];
    std::vector<std::uint32_t> before(seat.size, at_the_start);
    std::vector<std::uint32_t> after(seat.size, at_the_end);
    trace(phase, seat, [&](const StageCall& call) {
      // What an all-to-all receives is not the block of that name that the lower levels prepare.
      if (phase.collective == Collective::all_to_all && call.is_incoming()) return;
      const int block = call.share.block;
      if (before[block] == at_the_start) before[block] = just_before(call.step);
      after[block] = just_after(call.step);
    });
    // The blocks that stay on this level can wait until all others are on their way.
    if (phase.collective == Collective::all_to_all) before[seat.me] = at_the_end;
    if (index <= top_) going_up_[phase.level] = before;
    if (index >= top_) going_down_[phase.level] = after;
  }
}

Moment Timetable::moment_of(std::size_t phase, std::uint32_t step, const Coordinates& unit) const {
  Moment moment{};
  const auto digit = [&](std::size_t level) -> auto& { return moment[level_count - 1 - level]; };
  digit(levels_[phase]) = during(step);
  for (std::size_t level = levels_[phase] + 1; level < level_count; ++level) {
    const std::vector<std::uint32_t>& digits = (phase <= top_ ? going_up_ : going_down_)[level];
    // Above the top level there is nothing to be before or after.
    if (level <= static_cast<std::size_t>(levels_[top_]))
      digit(level) = digits[unit[level] % digits.size()];
  }
  return moment;
}

}  // namespace plait
