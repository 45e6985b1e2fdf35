#include "bus/recording/recording_path.hpp"

#include <fmt/format.h>

#include "platform/os/launcher.hpp"
#include "platform/os/variables.hpp"

namespace plait {

std::string recording_path(const std::string& name, int rank, int ranks) {
  return ranks > 1 ? fmt::format("{}.{}", name, rank) : name;
}

std::string own_recording_path(const std::string& option) {
  const std::optional<std::string> name = variable("PLAIT_RECORD");
  if (!option.empty() || !name) return option;
  const Seat seat = read_launch().seat;
  return recording_path(*name, seat.rank, seat.size);
}

}  // namespace plait
