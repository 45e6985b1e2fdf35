// Ring: in each of p - 1 steps, a member takes a block from its left and passes one to its right.
//
// In a reduce-scatter, a block sets out from the right of its owner, and each member on the way
// adds its own part, the owner last. In an all-gather, it sets out from its owner.

#include "components/collective_planner/algorithms/algorithms.hpp"

namespace plait {
namespace {

class Ring final : public Algorithm {
 public:
  [[nodiscard]] std::string_view name() const override { return "ring"; }

  void reduce_scatter(Stage& stage) const override {
    const int me = stage.me();
    for (int step = 1; step < stage.size(); ++step) {
      stage.contribute(me + 1, me - step);
      stage.accumulate(me - 1, me - step - 1);
      stage.next_step();
    }
  }

  void all_gather(Stage& stage) const override {
    const int me = stage.me();
    for (int step = 1; step < stage.size(); ++step) {
      stage.send(me + 1, me - step + 1);
      stage.receive(me - 1, me - step);
      stage.next_step();
    }
  }
};

}  // namespace

std::unique_ptr<Algorithm> make_ring() { return std::make_unique<Ring>(); }

}  // namespace plait
