#pragma once

// Start-up through the built-in store.

#include <string>
#include <vector>

#include "apps/library/startup/rendezvous.hpp"

namespace plait {

class RuntimeCore;

struct MeetingPoint {
  std::string address;
  /// A launcher has only named the address, and rank 0 hosts the store there once it comes.
  /// Otherwise the store was open before anyone knew its address.
  bool opened_by_rank_0 = false;
};

/// Hosts a store in this runtime, and returns its root token.
std::string open_meeting_point(RuntimeCore& runtime);

MeetingPoint parse_root_token(const std::string& token);

/// As `swap_cards`. If one rank fails or dies meanwhile, all hear of it at once.
std::vector<std::string> meet(RuntimeCore& runtime, const MeetingPoint& point, Seat seat,
                              const std::string& card, TimePoint deadline);

}  // namespace plait
