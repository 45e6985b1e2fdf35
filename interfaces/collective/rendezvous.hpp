#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "interfaces/host/clock.hpp"
#include "plait/error.hpp"

namespace plait {

struct Seat {
  int rank = 0;
  int size = 1;
};

/// One rank's part in the meeting of a new communicator's ranks at a store. The transport manager
/// makes it, and the thread that creates the communicator uses it: its methods block, as a host's
/// `Store` does. To destroy it before `finish` is to fail the others' start-up.
class Rendezvous {
 public:
  virtual ~Rendezvous() = default;

  /// Reaches the store, and returns its host if that was over TCP. From now on `check` runs now
  /// and then while Plait waits, and throws to give up.
  virtual std::string enter(std::function<void()> check) = 0;

  /// Gives this rank's bytes to all, and returns everyone's. A timeout names the missing ranks.
  virtual std::vector<std::string> swap(const std::string& card) = 0;

  /// Nothing more will be swapped.
  virtual void finish() = 0;

  /// Tells the ranks that still wait why this one gives up, where the store can do that.
  virtual void report(const Error& cause) = 0;
};

/// What is left of the time until `deadline`, and at least `least`.
inline Milliseconds time_until(TimePoint deadline, TimePoint now, Milliseconds least = {}) {
  // A year stands for no end, since a host's store will add this to a time of its own.
  constexpr Milliseconds year = std::chrono::days(365);
  return std::clamp(std::chrono::ceil<Milliseconds>(deadline - now), least, year);
}

}  // namespace plait
