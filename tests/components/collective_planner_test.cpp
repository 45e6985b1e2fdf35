#include "components/collective_planner/collective_planner.hpp"

#include <numeric>

#include "apps/kit/component_test.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"

namespace plait::kit {
namespace {

using testing::HasSubstr;

class CollectivePlannerTest : public ComponentTest {
 public:
  struct Planned {
    Plan plan;
    double predicted_us;
    std::uint64_t least_bytes;
    std::uint64_t most_bytes;
  };

  CollectivePlannerTest() { start_own(add_collective_planner); }

  Planned plan(std::uint64_t bytes, int rank = 0) {
    Topology::Server server(size);
    std::iota(server.begin(), server.end(), 0);
    Topology topology{.super_pods = {{server}}};
    topology.costs.fill({.latency_us = 0.15, .message_us = 0.03, .bandwidth_gbs = 10});
    const Answer answer = ask(Payload::make<schema::PlanCollective>([&](auto request) {
      encode(topology, request.getSetting().initTopology());
      request.getSetting().setAlgorithm(setting);
      request.getSetting().setFrameBytes(frame_bytes);
      request.getSetting().setScratchBytes(scratch_bytes);
      request.setRank(rank);
      request.getCall().setCollective(static_cast<std::uint8_t>(collective));
      request.getCall().setType(static_cast<std::uint8_t>(type));
      request.getCall().setBytes(bytes);
    }));
    const auto reply = answer.get().as<schema::PlanCollective::Reply>();
    return {decode(reply.getPlan()), reply.getPredictedUs(), reply.getLeastBytes(),
            reply.getMostBytes()};
  }

  Answer check(const char* text) {
    return ask(
        Payload::make<schema::CheckSetting>([&](auto request) { request.setAlgorithm(text); }));
  }

  static constexpr std::size_t frame_bytes = 32768;
  static constexpr std::size_t scratch_bytes = 65536;
  int size = 8;
  const char* setting = "";
  Collective collective = Collective::all_reduce;
  DataType type = DataType::fp32;
};

TEST_F(CollectivePlannerTest, EveryCollectiveGetsAPlanThatFitsTheSetting) {
  for (std::size_t i = 0; i < collective_names.size(); ++i) {
    collective = static_cast<Collective>(i);
    for (const int ranks : {1, 2, 5}) {
      SCOPED_TRACE(testing::Message() << collective_names[i] << " on " << ranks);
      size = ranks;
      const Plan last = plan(1U << 20U, size - 1).plan;
      EXPECT_NO_THROW(check_form(last, size - 1, size, has_rank_blocks(collective) ? size : 1));
      EXPECT_LE(last.segment_bytes, frame_bytes);
      EXPECT_LE(last.scratch_slots * last.segment_bytes, scratch_bytes);
    }
  }
}

TEST_F(CollectivePlannerTest, SizeRangesCoverAllSizesAndAreTheSameOnAllRanks) {
  int ranges = 0;
  for (std::uint64_t bytes = 0; ranges == 0 || bytes != 0; ++ranges) {
    const Planned low = plan(bytes);
    const Planned high = plan(low.most_bytes, size - 1);
    ASSERT_GE(low.most_bytes, bytes);
    EXPECT_EQ(low.least_bytes, bytes);
    EXPECT_EQ(high.least_bytes, bytes);
    EXPECT_EQ(high.plan.algorithm, low.plan.algorithm);
    EXPECT_GT(high.predicted_us, low.predicted_us);
    bytes = low.most_bytes + 1;
  }
  EXPECT_GT(ranges, 1);
}

TEST_F(CollectivePlannerTest, FloatReductionsOnOneHostDefaultToMesh) {
  for (const Collective each :
       {Collective::all_reduce, Collective::reduce, Collective::reduce_scatter}) {
    collective = each;
    for (const DataType element : {DataType::bf16, DataType::fp32}) {
      type = element;
      for (const std::uint64_t bytes : {16U, 1U << 16U, 1U << 30U}) {
        EXPECT_THAT(plan(bytes).plan.algorithm, testing::ContainsRegex("mesh|shot"));
      }
    }
  }
}

TEST_F(CollectivePlannerTest, TheSettingOverridesTheDefaultForItsCollectiveOnly) {
  setting = "allreduce=ring";
  EXPECT_THAT(plan(16).plan.algorithm, HasSubstr("ring"));
  collective = Collective::reduce_scatter;
  EXPECT_THAT(plan(16).plan.algorithm, testing::Not(HasSubstr("ring")));
}

TEST_F(CollectivePlannerTest, GoodSettingsAreAccepted) {
  for (const char* text : {"", "NA", "Ring", "level0:fullmesh; level1:ring", "flat:ring",
                           "mesh/all_reduce=ring/allgather=level1:ring"}) {
    EXPECT_NO_THROW(check(text).get()) << text;
  }
}

TEST_F(CollectivePlannerTest, BadSettingsAreQuoted) {
  const std::map<std::string, std::string> causes{
      {"rign", "no algorithm \"rign\"; choose from"},
      {"level3:ring", "no level \"level3\""},
      {"level0:ring;level0:mesh", "level0 is given twice"},
      {"ring;mesh", "\"ring\" lacks its level"},
      {"flat:ring;level0:mesh", "stands alone"},
      {"alreduce=ring", "no collective \"alreduce\""},
      {"ring/mesh", "\"mesh\" lacks its collective"}};
  for (const auto& [text, cause] : causes) {
    EXPECT_TRUE(failed(check(text.c_str()), ErrorKind::invalid_argument, cause)) << text;
  }
}

}  // namespace
}  // namespace plait::kit
