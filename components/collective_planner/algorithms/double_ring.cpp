// Double ring: a member first copies what it has into its working memory, and then runs the two
// opposite rings of the fast double ring there.

#include "components/collective_planner/algorithms/algorithms.hpp"

namespace plait {
namespace {

class DoubleRing final : public Algorithm {
 public:
  [[nodiscard]] std::string_view name() const override { return "double_ring"; }
  [[nodiscard]] int ways() const override { return rings_->ways(); }

  void reduce_scatter(Stage& stage) const override {
    for (int block = 0; block < stage.size(); ++block) stage.copy_in(block);
    rings_->reduce_scatter(stage);
  }

  void all_gather(Stage& stage) const override {
    stage.copy_in(stage.me());
    rings_->all_gather(stage);
  }

 private:
  std::unique_ptr<Algorithm> rings_ = make_fast_double_ring();
};

}  // namespace

std::unique_ptr<Algorithm> make_double_ring() { return std::make_unique<DoubleRing>(); }

}  // namespace plait
