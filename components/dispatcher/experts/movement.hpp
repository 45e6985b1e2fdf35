#pragma once

#include <memory>

#include "components/dispatcher/experts/itinerary.hpp"

namespace plait::experts {

/// Moves a call's tokens, once their itinerary is known.
class Movement {
 public:
  virtual ~Movement() = default;

  virtual void begin(const ExpertCall& call) = 0;
  /// Whether it got any further.
  virtual bool step() = 0;
  /// Beside what its channels have left to do.
  [[nodiscard]] virtual bool has_work_left() const = 0;
};

/// What a movement works with, and what outlives it.
struct Way {
  const Relays& relays;
  Channels& channels;
  const Itinerary& itinerary;
};

std::unique_ptr<Movement> make_dispatching(const Way& way);
std::unique_ptr<Movement> make_combining(const Way& way);

}  // namespace plait::experts
