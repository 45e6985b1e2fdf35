// NB, Bruck's algorithm: ceil(log2 p) steps for any p.
//
// In an all-gather, a member has a run of blocks that starts with its own. Each step doubles the
// run, with that of the member where it ends; the last step takes only what is missing. A
// reduce-scatter is the same backwards.

#include <algorithm>
#include <bit>

#include "components/collective_planner/algorithms/algorithms.hpp"

namespace plait {
namespace {

class Bruck final : public Algorithm {
 public:
  [[nodiscard]] std::string_view name() const override { return "NB"; }

  void reduce_scatter(Stage& stage) const override {
    const int me = stage.me();
    for (int run = static_cast<int>(std::bit_floor(stage.size() - 1U)); run > 0; run /= 2) {
      for (int i = 0; i < std::min(run, stage.size() - run); ++i) {
        stage.contribute(me + run, me + run + i);
        stage.accumulate(me - run, me + i);
      }
      stage.next_step();
    }
  }

  void all_gather(Stage& stage) const override {
    const int me = stage.me();
    for (int run = 1; run < stage.size(); run *= 2) {
      for (int i = 0; i < std::min(run, stage.size() - run); ++i) {
        stage.send(me - run, me + i);
        stage.receive(me + run, me + run + i);
      }
      stage.next_step();
    }
  }
};

}  // namespace

std::unique_ptr<Algorithm> make_bruck() { return std::make_unique<Bruck>(); }

}  // namespace plait
