#pragma once

// Where the ranks meet, by the launcher and the environment.

#include <string>

#include "platform/net/meeting_point.hpp"
#include "platform/os/launcher.hpp"

namespace plait {

/// `PLAIT_ROOT` if that is set, and otherwise a place that follows from the launch.
MeetingPoint meeting_point_of(const Launch& launch);

/// The same for a rank table, whose root's port may be 0 and whose root's host may be empty.
MeetingPoint meeting_point_of_table(const Launch& launch, const std::string& layout,
                                    const HostAndPort& root, bool one_server);

}  // namespace plait
