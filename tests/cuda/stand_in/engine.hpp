#pragma once

// Runs what is queued: late, and in any order that the dependencies allow. One thread is the card,
// and another calls host functions. All here needs the driver's mutex.

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

namespace plait::stand_in {

struct Step {
  /// It may throw a `Refusal`, which is a fault of the card.
  std::function<void()> run = {};
  bool is_for_host = false;
};

struct Work {
  Step step = {};
  int unmet = 0;
  std::vector<std::shared_ptr<Work>> followers = {};
  bool is_done = false;
  std::chrono::steady_clock::time_point end = {};
};

/// Null is done.
using Ticket = std::shared_ptr<Work>;

inline bool is_done(const Ticket& ticket) { return !ticket || ticket->is_done; }

Ticket submit(Step step, const std::vector<Ticket>& earlier);
/// These two let go of the mutex meanwhile.
void await(Ticket ticket);
void await_all();

}  // namespace plait::stand_in
