#include "components/collective_planner/planning.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>

#include "components/collective_planner/guest.hpp"
#include "components/collective_planner/lowering.hpp"
#include "components/collective_planner/network_peers.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

/// Class k has the sizes of k bits; the last one also has all larger sizes.
constexpr int last_size_class = 40;

constexpr bool has_hierarchy(Collective collective) {
  return collective != Collective::gather && collective != Collective::scatter;
}

}  // namespace

Planning::Planning(const Problem& problem, const Algorithms& algorithms)
    : problem_(problem),
      flat_topology_(flatten(problem.topology)),
      algorithms_(algorithms),
      collective_(problem.collective == Collective::barrier ? Collective::all_reduce
                                                            : even_form(problem.collective)),
      // In an average of integers, a partial sum would wrap before it is divided.
      needs_rank_order_(reduces(problem.collective) &&
                        (problem.strict || (problem.op == Op::avg && !is_float(problem.type)))),
      prefers_rank_order_(reduces(problem.collective) && is_float(problem.type) &&
                          problem.topology.server_count() == 1) {
  const AlgorithmSetting setting(problem.algorithm_setting, algorithms);
  if (problem.strict) setting.require_rank_order(algorithms);
  const Wishes& wishes = setting.wishes_for(problem.collective);
  const std::vector<int> levels = Extents(problem.topology).levels();
  if (collective_ == Collective::all_to_all) {
    add_all_to_all_candidates(wishes, levels);
    return;
  }
  std::string highest_wish;
  for (const int level : levels) {
    if (!wishes.levels[level].empty()) highest_wish = wishes.levels[level];
  }
  const bool must_be_flat = wishes.flat || needs_rank_order_ || !has_hierarchy(collective_);
  if (!must_be_flat) add_candidates(false, wishes.levels);
  if (must_be_flat || (highest_wish.empty() && levels.size() > 1)) {
    add_candidates(true, {wishes.flat.value_or(highest_wish)});
  }
}

void Planning::add_all_to_all_candidates(const Wishes& wishes, const std::vector<int>& levels) {
  std::string direct_wish;
  int named_levels = 0;
  bool must_relay = false;
  for (const int level : levels) {
    const std::string& wish = wishes.levels[level];
    must_relay = must_relay || wish == any_hierarchy;
    const auto named = std::ranges::find_if(algorithms_, [&](const auto& algorithm) {
      return algorithm->serves(collective_) && answers_to(*algorithm, wish);
    });
    if (named == algorithms_.end()) continue;
    const bool overlaps = (*named)->overlaps_lower_levels();
    if (!overlaps) direct_wish = wish;
    must_relay = must_relay || overlaps || (!wishes.is_bare && ++named_levels > 1);
  }
  // A rank takes the length of a block that it relays from its own, so all must be equal.
  if (problem_.collective == Collective::all_to_all && !wishes.flat && levels.size() > 1)
    add_candidates(false, wishes.levels);
  if (!must_relay || candidates_.empty()) add_candidates(true, {wishes.flat.value_or(direct_wish)});
}

bool Planning::gives_rank_order(const Algorithm* algorithm) const {
  // One pass rounds a 16-bit float once, and a chain would in each socket.
  return algorithm->keeps_rank_order() ||
         (algorithm->chains_sockets() && size_of(problem_.type) >= sizeof(float) &&
          std::ranges::is_sorted(problem_.topology.sockets));
}

bool Planning::may_use(const Algorithm& algorithm, const std::string& wish, bool on_top) const {
  if (!algorithm.serves(collective_) || (needs_rank_order_ && !algorithm.keeps_rank_order()))
    return false;
  const Guest* guest = as_guest(&algorithm);
  if (guest == nullptr) return true;
  if (guest->is_added() && !answers_to(algorithm, wish)) return false;
  if (algorithm.is_lossy() && !(reduces(problem_.collective) && is_float(problem_.type)))
    return false;
  // Below the top, a level's part is one of these on the way up and one on the way down.
  return on_top || has_rank_blocks(collective_) ||
         (algorithm.cuts_data() && algorithm.serves(Collective::reduce_scatter) &&
          algorithm.serves(Collective::all_gather));
}

std::vector<const Algorithm*> Planning::options_for(const std::string& wish, bool at_bottom,
                                                    bool on_top, bool has_sockets) const {
  std::vector<const Algorithm*> options;
  for (const auto& algorithm : algorithms_) {
    if (algorithm->follows_sockets() && !has_sockets && !answers_to(*algorithm, wish)) continue;
    if (may_use(*algorithm, wish, on_top)) options.push_back(algorithm.get());
  }
  // Each of these narrows the choice, unless it would leave none.
  const auto prefer = [&](auto condition) {
    if (std::ranges::any_of(options, condition)) std::erase_if(options, std::not_fn(condition));
  };
  prefer([&](const Algorithm* algorithm) { return answers_to(*algorithm, wish); });
  if (prefers_rank_order_)
    prefer([&](const Algorithm* algorithm) { return gives_rank_order(algorithm); });
  if (!on_top || has_rank_blocks(collective_))
    prefer([](const Algorithm* algorithm) { return algorithm->cuts_data(); });
  // Between two local ranks every algorithm copies the same bytes, and one piece can be one copy.
  if (problem_.topology.size() == 2 && !is_network(problem_.topology.links[0]) &&
      problem_.topology.server_count() == 1 && !reduces(collective_)) {
    prefer([](const Algorithm* algorithm) { return !algorithm->cuts_data(); });
    prefer([](const Algorithm* algorithm) { return algorithm->ways() == 1; });
  }
  if (at_bottom)
    prefer([](const Algorithm* algorithm) { return !algorithm->overlaps_lower_levels(); });
  if (options.empty())
    throw Error(ErrorKind::internal, fmt::format("no algorithm serves {}", name_of(collective_)));
  return options;
}

void Planning::add_candidates(bool flat, const std::array<std::string, level_count>& wishes) {
  const Topology& topology = flat ? flat_topology_ : problem_.topology;
  const Extents extents(topology);
  const std::vector<int> levels = extents.levels();
  std::vector<Recipe> recipes{
      {.collective = collective_, .flat = flat && problem_.topology.server_count() > 1}};
  for (const int level : levels) {
    const bool has_sockets = level == 0 && !topology.sockets.empty() && model_.sees_sockets();
    const std::vector<const Algorithm*> options =
        options_for(wishes[level], level == levels.front(), level == levels.back(), has_sockets);
    for (Recipe recipe : std::exchange(recipes, {})) {
      for (const Algorithm* algorithm : options) {
        recipe.algorithms[level] = algorithm;
        recipes.push_back(recipe);
      }
    }
  }
  const int ranks = topology.size();
  NetworkPeers network_peers(topology);
  for (const Recipe& recipe : recipes) {
    const std::uint32_t slices = recipe.slice_count(extents, ranks);
    const std::uint64_t slots = most_slots(recipe, slices);
    const std::size_t segment_bytes = segment_bytes_for(slots, network_peers.most_in(recipe));
    if (recipe.relays() && slots * segment_bytes > problem_.scratch_bytes) continue;
    candidates_.push_back({recipe, slices, segment_bytes,
                           model_.curve_of(recipe, topology, extents, segment_bytes, slices)});
  }
}

std::uint64_t Planning::most_slots(const Recipe& recipe, std::uint32_t slices) const {
  // Where a rank can hold values that its output has no room for, any slice may need a slot.
  const bool uses_scratch = collective_ == Collective::reduce ||
                            collective_ == Collective::reduce_scatter ||
                            collective_ == Collective::all_to_all;
  std::uint64_t slots = uses_scratch ? slices : 0;
  if (!recipe.relays()) return slots;
  const std::vector<Phase> phases = recipe.phases();
  for (std::size_t phase = 0; phase + 1 < phases.size(); ++phase)
    slots += model_.loads()[phases[phase].level + 1] * recipe.ways();
  return slots;
}

std::size_t Planning::segment_bytes_for(std::uint64_t slots, int network_peers) const {
  // A network link buffers a segment in each direction.
  const std::size_t segments = std::max<std::size_t>(slots, 2 * network_peers);
  const std::size_t room =
      segments == 0 ? SIZE_MAX : std::bit_floor(problem_.scratch_bytes / segments);
  return std::max(std::min(problem_.frame_bytes, room), sizeof(std::uint64_t));
}

const Candidate* Planning::fastest_in_class(int size_class) const {
  const double middle_bytes = std::ldexp(0.7, size_class);
  return &*std::ranges::min_element(candidates_, {}, [&](const Candidate& candidate) {
    return candidate.time.us_for(middle_bytes);
  });
}

Planning::Choice Planning::choose(std::uint64_t bytes) const {
  int first = std::min(static_cast<int>(std::bit_width(bytes)), last_size_class);
  int last = first;
  const Candidate* fastest = fastest_in_class(first);
  while (first > 0 && fastest_in_class(first - 1) == fastest) --first;
  while (last < last_size_class && fastest_in_class(last + 1) == fastest) ++last;
  return {.candidate = fastest,
          .least_bytes = (std::uint64_t{1} << first) / 2,
          .most_bytes = last == last_size_class ? UINT64_MAX : (std::uint64_t{1} << last) - 1};
}

Script Planning::script(const Candidate& candidate, int rank, int root) const {
  const Recipe& recipe = candidate.recipe;
  return write_script(recipe, recipe.flat ? flat_topology_ : problem_.topology, rank, root);
}

Plan Planning::plan(const Candidate& candidate, int rank, int root, bool in_place) const {
  return plan(candidate, script(candidate, rank, root), rank, root, in_place);
}

Plan Planning::plan(const Candidate& candidate, const Script& actions, int rank, int root,
                    bool in_place) const {
  const Recipe& recipe = candidate.recipe;
  Plan plan =
      lower(actions, {.collective = collective_,
                      .rank = rank,
                      .root = root,
                      .in_place = in_place || collective_ == Collective::broadcast,
                      .slice_count = candidate.slice_count,
                      .parts = has_rank_blocks(collective_) ? recipe.ways() : candidate.slice_count,
                      .relays = recipe.relays()});
  plan.algorithm = recipe.name();
  plan.segment_bytes = candidate.segment_bytes;
  return plan;
}

JobGraph Planning::job(const Candidate& candidate, int root, bool in_place) const {
  return {problem_.collective, problem_.topology.size(),
          [&](int rank) { return plan(candidate, rank, root, in_place); }};
}

Claim Planning::claim(const Candidate& candidate, int root) const {
  const bool claims_rank_order =
      prefers_rank_order_ && candidate.recipe.uses([&](const Algorithm* algorithm) {
        return gives_rank_order(algorithm);
      });
  return {.root = root,
          .rank_order = needs_rank_order_ || claims_rank_order,
          .lossy = candidate.recipe.uses(&Algorithm::is_lossy),
          .may_chain = !needs_rank_order_ && candidate.recipe.uses(&Algorithm::chains_sockets)};
}

void Planning::check(const Candidate& candidate, const JobGraph& job, int root) const {
  check_plans(job, claim(candidate, root));
}

}  // namespace plait
