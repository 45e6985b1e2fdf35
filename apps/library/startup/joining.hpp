#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "apps/library/communicator_state.hpp"
#include "bus/payload.hpp"
#include "interfaces/collective/rendezvous.hpp"

namespace plait {

/// How the ranks of a new communicator hear of each other.
struct Introduction {
  static constexpr int swaps = 2;

  Seat seat;
  /// Gives this rank's bytes to all, and returns everyone's. It is called `swaps` times.
  std::function<std::vector<std::string>(const std::string&)> swap;
  TimePoint deadline = never;
  /// Called when nothing more will be swapped.
  std::function<void()> on_swapped = [] {};
  /// Called now and then while the ranks connect. It throws to give up.
  std::function<void()> check = [] {};
};

/// Of `rank`, in a communicator of these ranks of its old one.
inline Seat seat_among(const std::vector<int>& members, int rank) {
  return {static_cast<int>(std::ranges::find(members, rank) - members.begin()),
          static_cast<int>(members.size())};
}

/// Throws an error that names the setting, if the planner refuses its algorithms.
void check_algorithm(RuntimeCore& core, const Settings& settings);

/// The topology matcher's answer to where this process is.
Payload locate(RuntimeCore& core);

std::unique_ptr<detail::CommunicatorState> join(const Runtime& runtime, const Settings& settings,
                                                const Introduction& introduction);

}  // namespace plait
