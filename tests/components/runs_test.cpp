// Which of a plan's transfers are offered to the peer as one run.

#include <gmock/gmock.h>

#include "components/dispatcher/cache_policy.hpp"
#include "components/dispatcher/program.hpp"
#include "tests/components/dispatcher_fixture.hpp"

namespace plait::kit {
namespace {

/// For each outgoing run.
std::vector<bool> cheapness(std::vector<Task> tasks) {
  const Program program(plan_of(std::move(tasks)));
  std::vector<bool> found;
  found.reserve(program.outgoing_runs.size());
  for (const Program::Run& run : program.outgoing_runs) found.push_back(run.is_cheap);
  return found;
}

TEST(Runs, AreCheapForASenderThatIsIdleOrCopiesThemAnyway) {
  using testing::ElementsAre;
  const Operand second_output{Operand::Kind::output, 1};
  const Task receive{{peer(1)}, {second_output}, input};
  EXPECT_THAT(cheapness({{{input}, {peer(1)}, input}}), ElementsAre(true));
  EXPECT_THAT(cheapness({{{input}, {output, peer(1)}, input}, receive}), ElementsAre(true));
  EXPECT_THAT(cheapness({{{input}, {peer(1)}, input}, receive}), ElementsAre(false));
  EXPECT_THAT(cheapness({{{input}, {peer(1), peer(2)}, input}}), ElementsAre(false, false));
}

TEST(Runs, AreNeverOfferedByACallThatStreams) {
  for (const bool distant : {false, true}) {
    for (const std::size_t last_mib : {1, 32, 512}) {
      const CachePolicy policy = cache_policy_of({.l2_bytes = std::size_t{1} << 20U,
                                                  .last_cache_bytes = last_mib << 20U,
                                                  .has_distant_last_cache = distant});
      EXPECT_GT(policy.offers_runs_below, Link::least_run_bytes);
      EXPECT_LE(policy.offers_runs_below, policy.streams_from);
    }
  }
}

}  // namespace
}  // namespace plait::kit
