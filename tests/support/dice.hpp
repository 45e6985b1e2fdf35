#pragma once

#include <cstdint>
#include <random>

namespace plait::kit {

/// Seeded choices that, unlike the standard distributions, are the same with every library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  int below(std::uint64_t limit) { return static_cast<int>(engine_() % limit); }
  bool one_in(std::uint64_t times) { return below(times) == 0; }

 private:
  std::mt19937_64 engine_;
};

}  // namespace plait::kit
