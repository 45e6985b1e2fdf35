#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "interfaces/collective/analysis/checker.hpp"
#include "interfaces/collective/analysis/script.hpp"

namespace plait {

/// What a planner makes of one call, for tools that look at the whole job. One thread uses it.
class JobPlans {
 public:
  struct Rival {
    std::string algorithm;
    double predicted_us;
  };

  virtual ~JobPlans() = default;

  virtual Plan plan(int rank) = 0;
  virtual Script script(int rank) = 0;

  /// Of what the planner would choose if the call had this size.
  virtual double predicted_us(std::uint64_t bytes) = 0;
  /// Those that it chose from, best first.
  virtual std::vector<Rival> rivals() = 0;

  /// What the checker must prove of the plans; and whether they may not be used before it has.
  virtual Claim claim() = 0;
  virtual bool needs_proof() = 0;
};

}  // namespace plait
