#include "apps/kit/component_test.hpp"
#include "components/topology_matcher/layout.hpp"
#include "components/topology_matcher/topology_matcher.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"

namespace plait::kit {
namespace {

using Pods = std::vector<Topology::SuperPod>;
using Links = std::array<LinkKind, level_count>;
using enum LinkKind;

class MatchingTest : public ComponentTest {
 public:
  struct Question {
    std::string hosts;  ///< A letter for each rank.
    Pods layout = {};
    const char* transport = "auto";
    bool rdma = false;
    std::vector<std::array<int, 3>> places = {};
  };

  MatchingTest() { start_own(add_topology_matcher); }

  Topology match(const Question& question) {
    const Answer answer = ask(Payload::make<schema::Match>([&](schema::Match::Builder request) {
      auto ranks = request.initRanks(question.hosts.size());
      for (unsigned i = 0; i < ranks.size(); ++i) {
        ranks[i].setHost(question.hosts.substr(i, 1));
        ranks[i].initCpus(1).set(0, i);
        if (question.places.empty()) continue;
        ranks[i].setPackage(question.places[i][0]);
        ranks[i].setNumaNode(question.places[i][1]);
        ranks[i].setLastCache(question.places[i][2]);
      }
      encode(question.layout, request.initLayout().initSuperPods(question.layout.size()));
      request.setTransport(question.transport);
      request.setAllHaveRdma(question.rdma);
    }));
    return decode(answer.get().as<schema::Match::Reply>().getTopology());
  }

  void expect_refusal(const Question& question, std::string_view message) {
    EXPECT_TRUE(fails([&] { match(question); }, ErrorKind::invalid_argument, message));
  }

  std::string host_with(const char* directory) {
    const Answer answer = ask(Payload::make<schema::Locate>(
        [&](auto request) { request.setSocketDirectory(directory); }));
    return answer.get().as<schema::Locate::Reply>().getWhereabouts().getHost();
  }
};

TEST_F(MatchingTest, RanksThatShareACacheOrNodeAreNeighbours) {
  const Topology topology =
      match({.hosts = "aaaaa", .places = {{1, 1, 8}, {0, 0, 0}, {1, 1, 12}, {0, 0, 0}, {1, 1, 8}}});
  EXPECT_EQ(topology.super_pods, (Pods{{{0, 4, 2, 1, 3}}}));
}

TEST_F(MatchingTest, SocketsOrElseNodesDivideAServerOfPinnedRanks) {
  const auto sockets = [&](const std::string& hosts, const std::vector<std::array<int, 2>>& parts,
                           const char* transport = "auto") {
    Question question{.hosts = hosts, .transport = transport};
    for (const auto& [package, node] : parts) question.places.push_back({package, node, -1});
    return match(question).sockets;
  };
  using Sockets = std::vector<int>;
  EXPECT_EQ(sockets("aaaa", {{8, 2}, {0, 0}, {8, 3}, {0, 1}}), (Sockets{0, 1, 0, 1}));
  EXPECT_EQ(sockets("aaa", {{0, -1}, {0, -1}, {8, -1}}), (Sockets{0, 0, 1}));
  EXPECT_EQ(sockets("aaaa", {{0, 1}, {0, 1}, {0, 0}, {0, 2}}), (Sockets{0, 0, 1, 2}));
  EXPECT_EQ(sockets("ababb", {{0, 0}, {0, 0}, {0, 0}, {8, 1}, {8, 1}}), (Sockets{0, 0, 0, 1, 1}));
  EXPECT_EQ(sockets("aaa", {{0, 0}, {0, 0}, {0, 0}}), Sockets()) << "one node";
  EXPECT_EQ(sockets("aa", {{0, 0}, {8, 1}}), Sockets()) << "nothing to save";
  EXPECT_EQ(sockets("aaaa", {{0, 0}, {0, 0}, {8, 1}, {-1, -1}}), Sockets()) << "one is unpinned";
  EXPECT_EQ(sockets("aaa", {{0, 0}, {0, 0}, {8, 1}}, "tcp"), Sockets()) << "no shared memory";
}

TEST_F(MatchingTest, ALayoutIsKeptIfItHasTheRanks) {
  const Pods uneven{{{3, 0}, {1}}, {{2}}};
  EXPECT_EQ(match({"aaaa", uneven}).super_pods, uneven);
  expect_refusal({"aaa", uneven}, "has 4 ranks, but the communicator has 3");
  expect_refusal({"aa", Pods{{{1, 1}}}}, "once each");
}

TEST_F(MatchingTest, AutoSharesMemoryOnlyWhereServersAreHosts) {
  EXPECT_EQ(match({"aba"}).links, (Links{shared_memory, tcp, tcp}));
  EXPECT_EQ(match({"aba", {}, "auto", true}).links, (Links{shared_memory, verbs, verbs}));
  EXPECT_EQ(match({"aba", Pods{{{0, 1}, {2}}}}).links, (Links{tcp, tcp, tcp}));
  EXPECT_EQ(match({"aba"}).costs[1].bandwidth_gbs, default_cost(tcp).bandwidth_gbs);
}

TEST_F(MatchingTest, ANamedTransportServesEveryLevel) {
  EXPECT_EQ(match({"aa", {}, "tcp", true}).links, (Links{tcp, tcp, tcp}));
  EXPECT_EQ(match({"aa", {}, "verbs"}).links, (Links{verbs, verbs, verbs}));
  EXPECT_EQ(match({"aa", {}, "shm"}).links, (Links{shared_memory, shared_memory, shared_memory}));
  expect_refusal({"aab", {}, "shm"}, "ranks 0 and 2 are on different hosts");
  expect_refusal({"a", {}, "udp"}, "auto, shm, tcp, verbs");
}

TEST_F(MatchingTest, ASocketDirectoryIsTheHostUnderAnyName) {
  EXPECT_EQ(host_with("/dev"), host_with("/dev/."));
  EXPECT_NE(host_with("/dev"), host_with("/"));
  EXPECT_NE(host_with("/dev"), host_with(""));
  EXPECT_TRUE(fails([&] { host_with("/dev/null/x"); }, ErrorKind::system, "/dev/null/x"));
}

TEST_F(MatchingTest, ReadsLayoutsOverTheBus) {
  const Answer shape =
      ask(Payload::make<schema::ReadLayout>([](auto request) { request.setShape("2x1"); }));
  EXPECT_EQ(decode(shape.get().as<schema::ReadLayout::Reply>().getLayout().getSuperPods()),
            (Pods{{{0}, {1}}}));
  const Answer table = ask(Payload::make<schema::ReadLayout>(
      [](auto request) { request.setRankTable(kj::StringPtr("{}").asBytes()); }));
  EXPECT_TRUE(failed(table, ErrorKind::invalid_argument, "version is missing"));
}

}  // namespace
}  // namespace plait::kit
