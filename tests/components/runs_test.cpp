// Which of a plan's transfers are offered to the peer as one run.

#include <gmock/gmock.h>

#include "components/dispatcher/cache_policy.hpp"
#include "components/dispatcher/executor.hpp"
#include "components/dispatcher/program.hpp"
#include "interfaces/collective/limits.hpp"
#include "platform/devices/cpu/cpu_device.hpp"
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

/// What the root of a broadcast offers to its peers together, once its links are open.
std::size_t offered_bytes(bool has_distant_last_cache, int peers, std::size_t bytes) {
  SteppedScheduler scheduler;
  CpuDevice device({.l2_bytes = std::size_t{1} << 20U,
                    .last_cache_bytes = std::size_t{2} << 20U,
                    .has_distant_last_cache = has_distant_last_cache},
                   scheduler);
  const auto group = std::make_shared<Group>("world", 0, peers + 1, scheduler);
  const auto own = std::make_shared<FakeLink::Side>();
  Plan plan = plan_of({{{input}, {}, input}});
  plan.segment_bytes = bytes;
  for (int rank = 1; rank <= peers; ++rank) {
    plan.tasks[0].destinations.push_back(peer(rank));
    group->add_link(Lane::collective, rank,
                    std::make_unique<FakeLink>(own, std::make_shared<FakeLink::Side>(), scheduler));
  }
  const auto executable = bind_plan(plan, {group, nullptr, DataType::int32, Op::sum}, device);
  Values data = values(1, bytes / sizeof(std::int32_t));
  Call call = call_of(data, data);
  call.signature.form = Signature::form_of(Collective::broadcast, DataType::int32, Op::sum, 0);
  EXPECT_EQ(executable->start(call), Progress::done);
  own->offered_bytes = 0;
  EXPECT_EQ(executable->start(call), Progress::done);
  return own->offered_bytes;
}

TEST(Runs, ThatAreCheapAreOfferedOnlyPastADistantCache) {
  EXPECT_EQ(offered_bytes(true, 1, least_run_bytes), least_run_bytes);
  EXPECT_EQ(offered_bytes(false, 1, least_run_bytes), 0);
}

TEST(Runs, AreOfferedOnlyAtMiddleSizes) {
  for (const bool distant : {false, true}) {
    EXPECT_EQ(offered_bytes(distant, 2, least_run_bytes - 4), 0);
    EXPECT_EQ(offered_bytes(distant, 2, least_run_bytes), 2 * least_run_bytes);
    EXPECT_EQ(offered_bytes(distant, 2, std::size_t{2} << 20U), 0);
  }
}

TEST(Runs, AreNeverOfferedByACallThatStreams) {
  for (const bool distant : {false, true}) {
    for (const std::size_t last_mib : {1, 32, 512}) {
      const CachePolicy policy = cache_policy_of({.l2_bytes = std::size_t{1} << 20U,
                                                  .last_cache_bytes = last_mib << 20U,
                                                  .has_distant_last_cache = distant});
      EXPECT_GT(policy.offers_runs_below, least_run_bytes);
      EXPECT_LE(policy.offers_runs_below, policy.streams_from);
    }
  }
}

}  // namespace
}  // namespace plait::kit
