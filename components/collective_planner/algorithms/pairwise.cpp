// Pairwise: in step k of p - 1, a member sends to the one k ahead and hears the one k behind.
//
// Every block goes straight to where it is wanted, as in a mesh, but no member has more than one
// sender at a time.

#include "components/collective_planner/algorithms/algorithms.hpp"

namespace plait {
namespace {

class Pairwise final : public Algorithm {
 public:
  [[nodiscard]] std::string_view name() const override { return "pairwise"; }
  [[nodiscard]] bool serves(Collective /*collective*/) const override { return true; }

  void reduce_scatter(Stage& stage) const override {
    at_each_distance(stage, [&](int ahead, int behind) {
      stage.contribute(ahead, ahead);
      stage.accumulate(behind, stage.me());
    });
  }

  void all_gather(Stage& stage) const override {
    at_each_distance(stage, [&](int ahead, int behind) {
      stage.send(ahead, stage.me());
      stage.receive(behind, behind);
    });
  }

  void all_to_all(Stage& stage) const override {
    at_each_distance(stage, [&](int ahead, int behind) {
      stage.send(ahead, ahead);
      stage.receive(behind, behind);
    });
  }

 private:
  template <class Exchange>
  static void at_each_distance(Stage& stage, Exchange exchange) {
    for (int distance = 1; distance < stage.size(); ++distance) {
      exchange(stage.me() + distance, stage.me() - distance);
      stage.next_step();
    }
  }
};

}  // namespace

std::unique_ptr<Algorithm> make_pairwise() { return std::make_unique<Pairwise>(); }

}  // namespace plait
