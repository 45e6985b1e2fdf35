#pragma once

#include <memory>

#include "components/collective_planner/algorithms/algorithms.hpp"

namespace plait {

class Registry;

/// An algorithm that is not Plait's own. Nothing that it does is taken on trust: it is stopped if
/// it misuses its stage, and its plans go through the checker.
class Guest final : public Algorithm {
 public:
  Guest(std::shared_ptr<const Algorithm> inner, bool is_added)
      : inner_(std::move(inner)), is_added_(is_added) {}

  /// Then it has no part in the automatic choice.
  [[nodiscard]] bool is_added() const { return is_added_; }

  [[nodiscard]] std::string_view name() const override { return inner_->name(); }
  [[nodiscard]] std::string_view family() const override { return inner_->family(); }
  [[nodiscard]] bool serves(Collective collective) const override {
    return inner_->serves(collective);
  }
  [[nodiscard]] bool keeps_rank_order() const override {
    return inner_->keeps_rank_order() && !is_lossy();
  }
  [[nodiscard]] bool cuts_data() const override { return inner_->cuts_data(); }
  [[nodiscard]] int ways() const override { return inner_->ways(); }
  [[nodiscard]] bool overlaps_lower_levels() const override {
    return inner_->overlaps_lower_levels();
  }
  [[nodiscard]] bool follows_sockets() const override { return inner_->follows_sockets(); }
  [[nodiscard]] bool chains_sockets() const override {
    return inner_->chains_sockets() && !is_lossy();
  }
  [[nodiscard]] bool is_lossy() const override { return inner_->is_lossy() || codec_ != nullptr; }
  [[nodiscard]] std::shared_ptr<const Codec> codec() const override { return codec_; }

  void reduce_scatter(Stage& stage) const override { watch(Collective::reduce_scatter, stage); }
  void all_gather(Stage& stage) const override { watch(Collective::all_gather, stage); }
  void all_to_all(Stage& stage) const override { watch(Collective::all_to_all, stage); }
  void all_reduce(Stage& stage) const override { watch(Collective::all_reduce, stage); }
  void reduce(Stage& stage) const override { watch(Collective::reduce, stage); }
  void broadcast(Stage& stage) const override { watch(Collective::broadcast, stage); }
  void gather(Stage& stage) const override { watch(Collective::gather, stage); }
  void scatter(Stage& stage) const override { watch(Collective::scatter, stage); }

 private:
  void watch(Collective collective, Stage& stage) const;

  std::shared_ptr<const Algorithm> inner_;
  std::shared_ptr<const Codec> codec_ = inner_->codec();
  bool is_added_;
};

/// Null for one of Plait's own.
inline const Guest* as_guest(const Algorithm* algorithm) {
  return dynamic_cast<const Guest*>(algorithm);
}

Algorithms algorithms_in(const Registry& registry);

}  // namespace plait
