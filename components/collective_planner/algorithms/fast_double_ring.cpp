// Fast double ring: two rings at once, 0, 1, ..., p - 1 and 0, p - 1, ..., 1. Each carries half of
// every block, so both directions of every link are busy.
//
// It makes no copy of its own: a step reads the input where it lies and writes where the result
// belongs.

#include "components/collective_planner/algorithms/algorithms.hpp"

namespace plait {
namespace {

class FastDoubleRing final : public Algorithm {
 public:
  [[nodiscard]] std::string_view name() const override { return "fast_double_ring"; }
  [[nodiscard]] int ways() const override { return 2; }

  void reduce_scatter(Stage& stage) const override {
    const int me = stage.me();
    around_both_rings(stage, [&](int ring, int ahead, int step) {
      stage.contribute(me + ahead, {me - (step * ahead), ring});
      stage.accumulate(me - ahead, {me - ((step + 1) * ahead), ring});
    });
  }

  void all_gather(Stage& stage) const override {
    const int me = stage.me();
    around_both_rings(stage, [&](int ring, int ahead, int step) {
      stage.send(me + ahead, {me - ((step - 1) * ahead), ring});
      stage.receive(me - ahead, {me - (step * ahead), ring});
    });
  }

 private:
  /// `ahead` leads from a member to the next one of the ring.
  template <class Pass>
  static void around_both_rings(Stage& stage, Pass pass) {
    for (int step = 1; step < stage.size(); ++step) {
      pass(0, +1, step);
      pass(1, -1, step);
      stage.next_step();
    }
  }
};

}  // namespace

std::unique_ptr<Algorithm> make_fast_double_ring() { return std::make_unique<FastDoubleRing>(); }

}  // namespace plait
