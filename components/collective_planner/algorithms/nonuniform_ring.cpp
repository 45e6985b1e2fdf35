// NHR, the nonuniform hierarchical ring: ceil(log2 p) steps for any p.
//
// Each block has a binomial tree, rooted at its owner and laid along the ring. In a reduce-scatter,
// a member passes every second block that it still has to the member at distance 1, then every
// second of the rest to distance 2, and so on: the most data goes the shortest way. An all-gather
// is the same backwards.

#include <bit>

#include "components/collective_planner/algorithms/algorithms.hpp"

namespace plait {
namespace {

class NonuniformRing final : public Algorithm {
 public:
  [[nodiscard]] std::string_view name() const override { return "NHR"; }

  void reduce_scatter(Stage& stage) const override {
    const int me = stage.me();
    for (int distance = 1; distance < stage.size(); distance *= 2) {
      for (int back = distance; back < stage.size(); back += 2 * distance) {
        stage.contribute(me - distance, me - back);
        stage.accumulate(me + distance, me + distance - back);
      }
      stage.next_step();
    }
  }

  void all_gather(Stage& stage) const override {
    const int me = stage.me();
    const int farthest = static_cast<int>(std::bit_floor(stage.size() - 1U));
    for (int distance = farthest; distance > 0; distance /= 2) {
      for (int back = distance; back < stage.size(); back += 2 * distance) {
        stage.send(me + distance, me + distance - back);
        stage.receive(me - distance, me - back);
      }
      stage.next_step();
    }
  }
};

}  // namespace

std::unique_ptr<Algorithm> make_nonuniform_ring() { return std::make_unique<NonuniformRing>(); }

}  // namespace plait
