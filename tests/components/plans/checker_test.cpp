#include "interfaces/collective/analysis/checker.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "interfaces/collective/link.hpp"
#include "plait/error.hpp"
#include "tests/components/plans/planned.hpp"

namespace plait {
namespace {

using enum Collective;
using testing::AllOf;
using testing::HasSubstr;
using Kind = Operand::Kind;

Operand input(std::uint32_t slice) { return {Kind::input, slice}; }
Operand output(std::uint32_t slice) { return {Kind::output, slice}; }
Operand slot(std::uint32_t index) { return {Kind::scratch, index}; }
Operand peer(std::uint32_t rank) { return {Kind::link, rank}; }

/// Two ranks that each send all their slices, and then add those of the other to their own.
std::vector<Plan> exchange(std::uint32_t parts = 1) {
  std::vector<Plan> plans(2, {.algorithm = "exchange",
                              .parts = parts,
                              .scratch_slots = 1,
                              .segment_bytes = 64,
                              .tasks = {}});
  for (std::uint32_t rank = 0; rank < 2; ++rank) {
    std::vector<Task>& tasks = plans[rank].tasks;
    for (std::uint32_t s = 0; s < parts; ++s)
      tasks.push_back({{input(s)}, {peer(1 - rank)}, input(s)});
    for (std::uint32_t s = 0; s < parts; ++s) {
      tasks.push_back({{input(s), peer(1 - rank)}, {output(s)}, input(s), {}, 0, true});
      if (rank == 1) std::swap(tasks.back().sources[0], tasks.back().sources[1]);
    }
  }
  return plans;
}

std::vector<Plan> plans_of(const Planned& planned) {
  std::vector<Plan> plans(planned.ranks);
  for (int rank = 0; rank < planned.ranks; ++rank) plans[rank] = planned.plan(rank);
  return plans;
}

std::string verdict(const std::vector<Plan>& plans, Collective collective = all_reduce,
                    Claim claim = {}) {
  try {
    check_plans({collective, static_cast<int>(plans.size()), [&](int rank) { return plans[rank]; }},
                claim);
    return "right";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Checker, AcceptsRightPlans) {
  EXPECT_EQ(verdict(exchange(9), all_reduce, {.rank_order = true}), "right");
}

TEST(Checker, FindsAMissingContribution) {
  auto plans = exchange();
  plans[1].tasks[1] = {{peer(0)}, {output(0)}, input(0)};
  EXPECT_EQ(verdict(plans),
            "the plans \"exchange\" for all_reduce are wrong: output slice 0 of rank 1, last "
            "written by rank 1, task 1 (step 0), lacks the contribution of rank 1");
}

TEST(Checker, FindsARepeatedContribution) {
  auto plans = exchange();
  plans[0].tasks[1].sources.push_back(input(0));
  EXPECT_THAT(verdict(plans), HasSubstr("has the contribution of rank 0 twice"));
}

TEST(Checker, FindsAnOutputThatIsNeverWritten) {
  auto plans = exchange();
  plans[0].tasks[1].destinations = {slot(0)};
  EXPECT_THAT(verdict(plans), HasSubstr("output slice 0 of rank 0 is never written"));
}

TEST(Checker, FindsAReadOfWhatHoldsNothing) {
  for (const Operand source : {slot(0), output(0)}) {
    auto plans = exchange();
    plans[0].tasks[0].sources = {source};
    EXPECT_THAT(verdict(plans), HasSubstr("which no earlier task writes"));
  }
}

TEST(Checker, FindsMemoryThatARankLacks) {
  EXPECT_THAT(
      verdict(exchange(), reduce),
      HasSubstr("rank 1, task 1 (step 0) writes output slice 0, which this rank does not have"));
}

TEST(Checker, FindsAReductionWhereACopyBelongs) {
  auto plans = plans_of(Planned(all_gather, even_topology(1, 1, 2), "mesh"));
  plans[0].tasks.back().sources.push_back(input(0));
  EXPECT_THAT(verdict(plans, all_gather), HasSubstr("holds a reduction"));
}

TEST(Checker, WantsCompletesOnExactlyTheLastReduction) {
  auto plans = exchange();
  plans[0].tasks[1].completes = false;
  EXPECT_THAT(verdict(plans), HasSubstr("which is not marked `completes`"));
  plans[0].tasks[0].completes = true;
  EXPECT_THAT(verdict(plans), HasSubstr("reduces nothing"));
  plans = plans_of(Planned(all_reduce, even_topology(1, 1, 3), "ring"));
  for (Task& task : plans[0].tasks) task.completes = task.sources.size() > 1;
  EXPECT_THAT(verdict(plans), HasSubstr("is reduced further after rank 0"));
}

TEST(Checker, FindsAReductionOutOfRankOrder) {
  auto plans = exchange();
  plans[1].tasks[1].sources = {input(0), peer(0)};
  EXPECT_EQ(verdict(plans), "right");
  EXPECT_THAT(verdict(plans, all_reduce, {.rank_order = true}),
              HasSubstr("not reduced in rank order"));
}

TEST(Checker, FindsAWriteThatRacesWithAReadOnlyInPlace) {
  auto plans = exchange();
  plans[1].in_place = true;
  EXPECT_THAT(
      verdict(plans),
      HasSubstr("writes output slice 0, in a race with rank 1, task 0 (step 0), which reads it"));
  plans[1].tasks[1].after = {0};
  EXPECT_EQ(verdict(plans), "right");
}

TEST(Checker, FindsAnAccessThatRacesWithAWrite) {
  auto plans = exchange();
  plans[0].tasks.push_back({{output(0)}, {slot(0)}, input(0)});
  EXPECT_THAT(verdict(plans), HasSubstr("reads output slice 0, in a race with rank 0, task 1"));
  plans[0].tasks.back() = {{input(0)}, {output(0)}, input(0)};
  EXPECT_THAT(verdict(plans), HasSubstr("writes output slice 0, in a race with rank 0, task 1"));
}

TEST(Checker, AcceptsAnOrderThatRunsThroughAPeer) {
  auto plans = exchange();
  plans[0].in_place = true;
  plans[0].tasks[1] = {{peer(1)}, {output(0)}, input(0)};
  plans[1].tasks = {{{peer(0), input(0)}, {output(0), peer(0)}, input(0), {}, 0, true}};
  EXPECT_EQ(verdict(plans), "right");
}

TEST(Checker, FindsRanksThatBothReceiveFirst) {
  auto plans = exchange();
  for (Plan& plan : plans) {
    std::swap(plan.tasks[0], plan.tasks[1]);
    plan.tasks[1].after = {0};
  }
  EXPECT_THAT(verdict(plans), HasSubstr("deadlock: rank 0, task 0 (step 0) waits for a frame from "
                                        "rank 1, task 1 (step 0), which comes after"));
}

TEST(Checker, AllowsOnlyTheGuaranteedBuffering) {
  const auto sending_first = [](std::uint32_t frames) {
    auto plans = exchange(frames);
    for (Plan& plan : plans) plan.tasks[frames].after = {frames - 1};
    return verdict(plans);
  };
  EXPECT_EQ(sending_first(Link::guaranteed_frames), "right");
  EXPECT_THAT(sending_first(Link::guaranteed_frames + 1),
              AllOf(HasSubstr("deadlock"), HasSubstr("waits for room")));
}

TEST(Checker, FindsADeadlockThroughLoans) {
  auto plans = exchange();
  for (Plan& plan : plans) {
    plan.in_place = true;
    plan.tasks[1].after = {0};
    plan.tasks[1].step = 1;
  }
  EXPECT_THAT(verdict(plans), AllOf(HasSubstr("deadlock"), HasSubstr("memory lent to")));
}

TEST(Checker, FindsAFrameWithoutAPartner) {
  auto plans = exchange();
  plans[0].tasks.push_back(plans[0].tasks[0]);
  EXPECT_THAT(verdict(plans), HasSubstr("rank 0, task 2 (step 0) sends a frame that is left over"));
  plans[0].tasks.back() = plans[0].tasks[1];
  EXPECT_THAT(verdict(plans), HasSubstr("a frame that rank 1 never sends"));
}

TEST(Checker, FindsFramesInTheWrongOrder) {
  auto plans = exchange(2);
  std::swap(plans[1].tasks[0], plans[1].tasks[1]);
  EXPECT_THAT(verdict(plans),
              HasSubstr("expecting the length of input slice 0, but rank 1, task 0"));
}

TEST(Checker, FindsPlansThatAreMalformedOrCutDifferently) {
  auto plans = exchange();
  plans[1].segment_bytes = 128;
  EXPECT_THAT(verdict(plans), HasSubstr("rank 1 has 1 parts and segments of 128 bytes"));
  plans[0].tasks[0].destinations = {peer(2)};
  EXPECT_THAT(verdict(plans), HasSubstr("is malformed: task 0"));
}

}  // namespace
}  // namespace plait
