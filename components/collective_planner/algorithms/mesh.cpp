// Mesh: every member talks to every other at once.
//
// Contributions travel unreduced, so each sum is made in one pass and in rank order. All-reduce
// comes in two forms. *Two-shot* is a reduce-scatter and an all-gather, and moves the least.
// *One-shot* gives everyone all the data and has each reduce it: more bytes, but a single step.

#include "components/collective_planner/algorithms/algorithms.hpp"

namespace plait {
namespace {

class Mesh : public Algorithm {
 public:
  [[nodiscard]] std::string_view name() const override { return "mesh_two_shot"; }
  [[nodiscard]] std::string_view family() const override { return "mesh"; }
  [[nodiscard]] bool serves(Collective /*collective*/) const override { return true; }
  [[nodiscard]] bool keeps_rank_order() const override { return true; }

  void reduce_scatter(Stage& stage) const override {
    with_each_peer(stage, [&](int peer) {
      stage.contribute(peer, peer);
      stage.accumulate(peer, stage.me());
    });
  }

  void all_gather(Stage& stage) const override {
    with_each_peer(stage, [&](int peer) {
      stage.send(peer, stage.me());
      stage.receive(peer, peer);
    });
  }

  void all_to_all(Stage& stage) const override {
    with_each_peer(stage, [&](int peer) {
      stage.send(peer, peer);
      stage.receive(peer, peer);
    });
  }

 protected:
  template <class Exchange>
  static void with_each_peer(Stage& stage, Exchange exchange) {
    for (int peer = 0; peer < stage.size(); ++peer) {
      if (peer != stage.me()) exchange(peer);
    }
    stage.next_step();
  }
};

class OneShotMesh final : public Mesh {
 public:
  [[nodiscard]] std::string_view name() const override { return "mesh_one_shot"; }
  [[nodiscard]] bool cuts_data() const override { return false; }

  void all_reduce(Stage& stage) const override {
    with_each_peer(stage, [&](int peer) {
      stage.contribute(peer, everything);
      stage.accumulate(peer, everything);
    });
  }

  void reduce(Stage& stage) const override {
    with_each_peer(stage, [&](int peer) {
      if (peer == stage.root()) stage.contribute(peer, everything);
      if (stage.me() == stage.root()) stage.accumulate(peer, everything);
    });
  }

  void broadcast(Stage& stage) const override {
    with_each_peer(stage, [&](int peer) {
      if (stage.me() == stage.root()) stage.send(peer, everything);
      if (peer == stage.root()) stage.receive(peer, everything);
    });
  }

 private:
  static constexpr int everything = 0;
};

}  // namespace

std::unique_ptr<Algorithm> make_mesh_two_shot() { return std::make_unique<Mesh>(); }
std::unique_ptr<Algorithm> make_mesh_one_shot() { return std::make_unique<OneShotMesh>(); }

}  // namespace plait
