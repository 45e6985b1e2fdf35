#pragma once

#include "apps/library/startup/meeting_point.hpp"

namespace plait {

/// This process's place in its job.
struct Launch {
  Seat seat;
  MeetingPoint point = {};
};

/// Reads the launcher's variables. With none set, the job is this one rank.
Launch read_launch();

}  // namespace plait
