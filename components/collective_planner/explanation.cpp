#include "components/collective_planner/explanation.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "components/collective_planner/guest.hpp"

namespace plait {
namespace {

class Explanation final : public JobPlans {
 public:
  Explanation(const Problem& problem, Algorithms algorithms, std::uint64_t bytes, int root,
              bool in_place)
      : problem_(problem),
        algorithms_(std::move(algorithms)),
        planning_(problem, algorithms_),
        chosen_(*planning_.choose(bytes).candidate),
        bytes_(bytes),
        root_(root),
        in_place_(in_place) {}

  Plan plan(int rank) override {
    return planning_.plan(chosen_, kept_script(rank), rank, root_, in_place_);
  }
  Script script(int rank) override { return kept_script(rank); }

  double predicted_us(std::uint64_t bytes) override {
    return planning_.choose(bytes).candidate->time.us_for(static_cast<double>(bytes));
  }

  std::vector<Rival> rivals() override {
    std::vector<Candidate> candidates = planning_.candidates();
    // A plugin's algorithm is shown among those that it would stand in for.
    if (needs_proof() && !problem_.algorithm_setting.empty()) {
      Problem open = problem_;
      open.algorithm_setting = "";
      std::ranges::copy_if(Planning(open, algorithms_).candidates(), std::back_inserter(candidates),
                           [](const Candidate& one) { return !one.recipe.uses(as_guest); });
    }
    // Equal times stay in the planner's order.
    std::vector<std::pair<double, const Candidate*>> times;
    times.reserve(candidates.size());
    for (const Candidate& candidate : candidates)
      times.emplace_back(candidate.time.us_for(static_cast<double>(bytes_)), &candidate);
    std::ranges::sort(times);
    std::vector<Rival> list;
    list.reserve(times.size());
    for (const auto& [us, candidate] : times) list.push_back({candidate->recipe.name(), us});
    return list;
  }

  Claim claim() override { return planning_.claim(chosen_, root_); }
  bool needs_proof() override { return chosen_.recipe.uses(as_guest); }

 private:
  const Script& kept_script(int rank) {
    if (script_rank_ != rank) script_ = planning_.script(chosen_, rank, root_);
    script_rank_ = rank;
    return script_;
  }

  Problem problem_;
  Algorithms algorithms_;
  Planning planning_;
  const Candidate& chosen_;
  std::uint64_t bytes_;
  int root_;
  bool in_place_;
  int script_rank_ = -1;
  Script script_;
};

}  // namespace

std::shared_ptr<JobPlans> explain(const Problem& problem, Algorithms algorithms,
                                  std::uint64_t bytes, int root, bool in_place) {
  return std::make_shared<Explanation>(problem, std::move(algorithms), bytes, root, in_place);
}

}  // namespace plait
