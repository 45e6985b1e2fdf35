// A plugin with a new algorithm. In a binomial tree, sums flow up to member 0, and the result flows
// back down the same way.
//
//     plait bench all_reduce --ranks 4 --plugin ./libtree_all_reduce.so --algo tree

#include <bit>
#include <plait/plugin.hpp>

namespace {

class Tree final : public plait::Algorithm {
 public:
  [[nodiscard]] std::string_view name() const override { return "tree"; }
  [[nodiscard]] bool serves(plait::Collective collective) const override {
    return collective == plait::Collective::all_reduce;
  }
  /// All the data travels together, as block 0.
  [[nodiscard]] bool cuts_data() const override { return false; }

  void all_reduce(plait::Stage& stage) const override {
    const int me = stage.me();
    const auto width = static_cast<int>(std::bit_ceil(static_cast<unsigned>(stage.size())));
    const auto has_parent = [&](int span) { return me % (2 * span) == span; };
    const auto has_child = [&](int span) {
      return me % (2 * span) == 0 && me + span < stage.size();
    };
    for (int span = 1; span < width; span *= 2) {
      if (has_parent(span)) stage.contribute(me - span, 0);
      if (has_child(span)) stage.accumulate(me + span, 0);
      stage.next_step();
    }
    for (int span = width / 2; span > 0; span /= 2) {
      if (has_parent(span)) stage.receive(me - span, 0);
      if (has_child(span)) stage.send(me + span, 0);
      stage.next_step();
    }
  }
};

}  // namespace

PLAIT_PLUGIN(registry) { registry.add(std::make_shared<Tree>()); }
