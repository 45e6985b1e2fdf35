// Pipeline: a ring that works at the same time as the level below it.
//
// On the way up, the level below reduces the blocks in the order in which the ring needs them; on
// the way down, it spreads them in the order in which the ring brings them. So while one block
// travels between servers, the next travels inside them. An all-to-all has no ring, and takes the
// steps of `pairwise`.

#include "components/collective_planner/algorithms/algorithms.hpp"

namespace plait {
namespace {

class Pipeline final : public Algorithm {
 public:
  [[nodiscard]] std::string_view name() const override { return "pipeline"; }
  [[nodiscard]] bool serves(Collective /*collective*/) const override { return true; }
  [[nodiscard]] bool overlaps_lower_levels() const override { return true; }

  void reduce_scatter(Stage& stage) const override { ring_->reduce_scatter(stage); }
  void all_gather(Stage& stage) const override { ring_->all_gather(stage); }
  void all_to_all(Stage& stage) const override { pairwise_->all_to_all(stage); }

 private:
  std::unique_ptr<Algorithm> ring_ = make_ring();
  std::unique_ptr<Algorithm> pairwise_ = make_pairwise();
};

}  // namespace

std::unique_ptr<Algorithm> make_pipeline() { return std::make_unique<Pipeline>(); }

}  // namespace plait
