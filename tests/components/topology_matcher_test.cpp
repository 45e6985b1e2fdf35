#include "components/topology_matcher/topology_matcher.hpp"

#include "apps/kit/component_test.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"

namespace plait::kit {
namespace {

class TopologyMatcherTest : public ComponentTest {
 public:
  struct Rank {
    const char* host;
    std::vector<std::uint32_t> cpus = {0, 1, 2, 3};
    double quota = 0;
  };

  TopologyMatcherTest() { start_own(add_topology_matcher); }

  Topology match(const std::vector<Rank>& ranks) {
    const Answer answer = ask(Payload::make<schema::Match>([&](auto request) {
      auto list = request.initRanks(ranks.size());
      for (unsigned i = 0; i < list.size(); ++i) {
        list[i].setHost(ranks[i].host);
        list[i].setMachine(ranks[i].host);
        list[i].setCpus(kj::arrayPtr(ranks[i].cpus.data(), ranks[i].cpus.size()));
        list[i].setCpuQuota(ranks[i].quota);
      }
    }));
    return decode(answer.get().as<schema::Match::Reply>().getTopology());
  }
};

TEST_F(TopologyMatcherTest, RanksOfOneHostFormAServer) {
  const std::vector<Topology::SuperPod> expected{{{0, 2}, {1, 3}, {4}}};
  EXPECT_EQ(match({{"b"}, {"a"}, {"b"}, {"a"}, {"c"}}).super_pods, expected);
}

TEST_F(TopologyMatcherTest, MoreRanksThanCoresOrQuotaAreCrowded) {
  EXPECT_FALSE(match({{"a", {0}}, {"a", {1}}, {"b", {0}}}).crowded);
  EXPECT_TRUE(match({{"a", {0}}, {"a", {0}}}).crowded);
  EXPECT_TRUE(match({{"a", {0, 1}, 1.5}, {"a", {0, 1}, 1.5}}).crowded);
}

TEST_F(TopologyMatcherTest, NoRanksAreRefused) {
  EXPECT_TRUE(fails([&] { match({}); }, ErrorKind::invalid_argument));
}

}  // namespace
}  // namespace plait::kit
