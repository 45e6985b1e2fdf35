// PLAIT_TEST_SEEDS says how many seeds each test takes, and PLAIT_TEST_FIRST_SEED from where.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "platform/os/variables.hpp"
#include "tests/simulation/simulate.hpp"

namespace plait::simulation {
namespace {

using namespace std::chrono_literals;
using testing::ContainsRegex;

using Outcomes = std::vector<Outcome>;

/// Whatever happens, no rank hangs, no call returns wrong data, and at most one group goes on.
/// `judge` expects the rest of each rank but the victim.
void for_each_seed(const Faults& faults, void (*judge)(const Scenario&, const Outcomes&, int)) {
  const int first = whole_variable("PLAIT_TEST_FIRST_SEED", 0, 1 << 24).value_or(0);
  const int count = whole_variable("PLAIT_TEST_SEEDS", 1, 1 << 24).value_or(50);
  for (int seed = first; seed < first + count && !testing::Test::HasFailure(); ++seed) {
    const Scenario scenario(seed, faults);
    SCOPED_TRACE(fmt::format("PLAIT_TEST_FIRST_SEED={}: {} ranks, victim {} at {} ms", seed,
                             scenario.size, scenario.victim, scenario.fatal_time.count()));
    Outcomes outcomes;
    ASSERT_NO_THROW(outcomes = simulate(scenario));
    std::set<std::vector<int>> groups;
    for (int rank = 0; rank < scenario.size; ++rank) {
      const Outcome& outcome = outcomes[rank];
      SCOPED_TRACE(fmt::format("rank {}: {}", rank, outcome.error ? outcome.error->what() : "ok"));
      EXPECT_EQ(outcome.wrong_elements, 0);
      EXPECT_TRUE(outcome.ended || (rank == scenario.victim && faults.fate == Fate::dies));
      if (rank != scenario.victim) judge(scenario, outcomes, rank);
      if (!outcome.members.empty()) groups.insert(outcome.members);
    }
    EXPECT_LE(groups.size(), 1);
  }
}

void succeeds(const Scenario& /*scenario*/, const Outcomes& outcomes, int rank) {
  EXPECT_FALSE(outcomes[rank].error.has_value());
}

void succeeds_or_loses_a_peer(const Scenario& /*scenario*/, const Outcomes& outcomes, int rank) {
  if (const auto& error = outcomes[rank].error) {
    EXPECT_THAT(error->kind(), testing::AnyOf(ErrorKind::peer_lost, ErrorKind::timeout));
    EXPECT_THAT(error->what(), ContainsRegex("ranks? [0-9]"));
  }
}

void names_the_victim_and_regroups(const Scenario& scenario, const Outcomes& outcomes, int rank) {
  const Outcome& outcome = outcomes[rank];
  ASSERT_TRUE(outcome.error.has_value());
  EXPECT_THAT(outcome.error->what(),
              ContainsRegex(fmt::format("(lost|reach|no connection to) rank {}", scenario.victim)));
  if (scenario.faults.fate == Fate::dies && !scenario.faults.breaks) {
    EXPECT_LT(outcome.error_time, TimePoint(scenario.fatal_time + 1s));
  }
  // A rank that has not joined has no communicator to shrink.
  std::vector<int> survivors;
  for (int peer = 0; peer < scenario.size; ++peer) {
    if (peer != scenario.victim && outcomes[peer].joined) survivors.push_back(peer);
  }
  // Against one rank that may live, one survivor has only a tie, which the lower rank wins.
  if (scenario.faults.fate == Fate::is_cut_off && survivors.size() == 1 && rank > scenario.victim)
    survivors.clear();
  // Beside a firewall or after a long break, a refusal does not show that a rank which failed to
  // join has left.
  const bool may_be_too_few = (scenario.faults.firewall || scenario.faults.breaks) &&
                              std::ssize(survivors) < scenario.size - 1;
  if (outcome.joined && !(may_be_too_few && outcome.members.empty())) {
    EXPECT_EQ(outcome.members, survivors);
  }
}

void names_the_late_rank(const Scenario& scenario, const Outcomes& outcomes, int rank) {
  const auto& error = outcomes[rank].error;
  ASSERT_TRUE(error.has_value());
  EXPECT_EQ(error->kind(), ErrorKind::timeout);
  EXPECT_THAT(error->what(),
              ContainsRegex(fmt::format("rank {} has not made this call", scenario.victim)));
}

TEST(Simulation, DelaysChangeNoResult) { for_each_seed({}, succeeds); }

TEST(Simulation, WithRetryBreaksChangeNoResult) {
  for_each_seed({.retry = true, .breaks = true}, succeeds);
}

TEST(Simulation, WithoutRetryABreakIsACleanError) {
  for_each_seed({.breaks = true}, succeeds_or_loses_a_peer);
}

TEST(Simulation, SurvivorsNameADeadRankAndRegroup) {
  for_each_seed({.fate = Fate::dies}, names_the_victim_and_regroups);
}

TEST(Simulation, RetryHidesNoDeath) {
  for_each_seed({.retry = true, .fate = Fate::dies}, names_the_victim_and_regroups);
}

TEST(Simulation, ADeathAmidMendedBreaksIsBlamedOnTheDead) {
  for_each_seed({.retry = true, .breaks = true, .fate = Fate::dies}, names_the_victim_and_regroups);
}

TEST(Simulation, SurvivorsNameAHostThatIsCutOffAndRegroup) {
  for_each_seed({.fate = Fate::is_cut_off}, names_the_victim_and_regroups);
}

TEST(Simulation, RetryHidesNoHostThatIsCutOff) {
  for_each_seed({.retry = true, .fate = Fate::is_cut_off}, names_the_victim_and_regroups);
}

TEST(Simulation, AFirewallsRefusalsAreNotTakenForDeaths) {
  for (const bool retry : {false, true}) {
    for_each_seed({.retry = retry, .fate = Fate::is_cut_off, .firewall = true},
                  names_the_victim_and_regroups);
  }
}

TEST(Simulation, ATimeoutNamesTheRankThatNeverCalled) {
  for_each_seed({.fate = Fate::never_calls}, names_the_late_rank);
}

}  // namespace
}  // namespace plait::simulation
