#include "apps/library/startup/launcher.hpp"

#include "interfaces/limits.hpp"
#include "plait/error.hpp"
#include "platform/variables.hpp"

namespace plait {

Launch read_launch() {
  const std::optional<int> size = whole_variable("PLAIT_SIZE", 1, most_ranks);
  const std::optional<int> rank = whole_variable("PLAIT_RANK", 0, size.value_or(most_ranks) - 1);
  const std::optional<std::string> root = variable("PLAIT_ROOT");
  if (!size && !rank) return {.seat = {}, .point = {.address = "", .opened_by_rank_0 = true}};
  if (!size || !rank || (!root && size != 1)) {
    throw Error(ErrorKind::invalid_argument,
                "PLAIT_RANK, PLAIT_SIZE and PLAIT_ROOT go together, but not all are set");
  }
  return {.seat = {*rank, *size},
          .point = {.address = root.value_or(""), .opened_by_rank_0 = true}};
}

}  // namespace plait
