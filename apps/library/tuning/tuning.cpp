#include "plait/tuning.hpp"

#include "apps/library/communicator_state.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/library/tuning/agreement.hpp"
#include "apps/library/tuning/contest.hpp"
#include "apps/library/tuning/measured_cost.hpp"
#include "bus/host.hpp"
#include "interfaces/host/actor_names.hpp"
#include "plait/error.hpp"
#include "platform/formats/gradient_profile.hpp"

namespace plait {
namespace {

using SplitList = std::vector<Split>;

/// For work that may fail on one rank while the others are in a collective.
auto aborting_on_failure(Communicator& communicator, const auto& action) {
  try {
    return action();
  } catch (...) {
    communicator.abort();
    throw;
  }
}

template <class Request>
Payload ask_optimizer(Communicator& communicator, std::span<const Gradient> gradients,
                      const BucketTimes& cost) {
  const Payload question =
      Payload::make<Request>([&](auto request) { encode(gradients, cost, request.initProblem()); });
  return ask(detail::Access::state(communicator).runtime(), actors::graph_optimizer, question,
             Milliseconds::max());
}

Split time_candidates(Communicator& communicator, const SplitList& candidates,
                      const std::function<void(const Split&)>& use,
                      const std::function<void()>& step) {
  constexpr double turn_us = 20'000;
  constexpr double most_steps = 16;
  int steps = 0;
  const std::size_t winner = hold_contest(candidates.size(), [&](std::size_t candidate) {
    use(candidates[candidate]);
    // The first step after a switch meets new memory and prepares new calls.
    const double first_us = slowest_us(communicator, 1, step);
    if (steps == 0) steps = static_cast<int>(std::min(1 + (turn_us / first_us), most_steps));
    return slowest_us(communicator, steps, step);
  });
  use(candidates[winner]);
  return candidates[winner];
}

}  // namespace

Split tune_split(Communicator& communicator, std::span<const Gradient> gradients,
                 const std::filesystem::path& folder, const std::function<void(const Split&)>& use,
                 const std::function<void()>& step) {
  if (!use || !step) throw Error(ErrorKind::invalid_argument, "tune_split needs a use and a step");
  if (detail::Access::core(detail::Access::state(communicator).runtime())->tracer() != nullptr) {
    throw Error(ErrorKind::invalid_argument,
                "tuning would measure the cost of tracing too; unset PLAIT_TRACE");
  }
  check_same_model(communicator, gradients);
  if (gradients.empty()) return {};
  const std::vector<Gradient> slowest = slowest_gradients(communicator, gradients);
  const BucketTimes cost =
      aborting_on_failure(communicator, [&] { return measured_cost(communicator, slowest); });
  const SplitList candidates = decided_by_rank_0(communicator, [&] {
    // A folder that cannot be written should fail before the contest, not after it.
    if (!folder.empty()) write_profile_unless_tuned(folder, slowest);
    const Payload answer = ask_optimizer<schema::ProposeSplits>(communicator, slowest, cost);
    SplitList splits;
    for (const auto split : answer.as<schema::ProposeSplits::Reply>().getSplits())
      splits.push_back(decode_split(split, slowest.size()));
    if (splits.empty()) throw Error(ErrorKind::internal, "the graph optimizer proposes no split");
    return splits;
  });
  const Split winner = aborting_on_failure(
      communicator, [&] { return time_candidates(communicator, candidates, use, step); });
  return decided_by_rank_0(communicator, [&] {
    if (!folder.empty()) write_profile(folder, slowest, winner);
    return SplitList{winner};
  })[0];
}

std::optional<Split> tuned_split(Communicator& communicator, std::span<const Gradient> gradients,
                                 const std::filesystem::path& folder) {
  check_same_model(communicator, gradients);
  std::optional<Profile> profile;
  // None if there is no profile, and an empty one if it has no winner.
  const SplitList stored = decided_by_rank_0(communicator, [&] {
    profile = find_profile(folder, gradients);
    return profile ? SplitList{profile->winner.value_or(Split())} : SplitList();
  });
  if (stored.empty()) return std::nullopt;
  if (!stored[0].empty()) return stored[0];
  const BucketTimes cost =
      aborting_on_failure(communicator, [&] { return measured_cost(communicator, gradients); });
  return decided_by_rank_0(communicator, [&] {
    const Payload answer =
        ask_optimizer<schema::FindBestSplit>(communicator, profile->gradients, cost);
    return SplitList{
        decode_split(answer.as<schema::FindBestSplit::Reply>().getSplit(), gradients.size())};
  })[0];
}

}  // namespace plait
