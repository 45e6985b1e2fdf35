#include "components/topology_matcher/layout.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "apps/kit/expectations.hpp"
#include "interfaces/collective/limits.hpp"
#include "interfaces/host/text.hpp"

namespace plait::kit {
namespace {

using Pods = std::vector<Topology::SuperPod>;

constexpr std::string_view servers = R"({"version": "1.0", "status": "completed",
"server_count": "2", "server_list": [
{"server_id": "b", "device": [{"device_id": "0", "rank_id": "1", "device_ip": ""}]},
{"server_id": "a", "host_ip": "127.0.0.2", "device": [
 {"device_id": "10", "rank_id": "0", "host_port": "6000"}, {"device_id": "9", "rank_id": "2"}]}]})";

constexpr std::string_view groups = R"({"group_list": [{"instance_count": "3", "instance_list": [
{"server_id": "127.0.0.3", "devices": [{"device_id": "0"}]},
{"server_id": "b", "devices": [{"device_id": "0"}, {"device_id": "2"}]},
{"server_id": "127.0.0.3", "devices": [{"device_id": "1"}]}]}]})";

/// With the first `from` replaced.
std::string edited(std::string_view table, std::string_view from, std::string_view to) {
  return std::string(table).replace(table.find(from), from.size(), to);
}

std::string with_pods(std::string_view first, std::string_view second) {
  return edited(servers, R"("1.0")",
                fmt::format(R"("1.2", "super_pod_list": [
      {{"super_pod_id": "p", "server_list": [{{"server_id": "{}"}}]}},
      {{"super_pod_id": "q", "server_list": [{{"server_id": "{}"}}]}}])",
                            first, second));
}

void expect_refusal(std::string_view table, std::string_view message) {
  EXPECT_TRUE(fails([&] { parse_rank_table(table); }, ErrorKind::invalid_argument, message));
}

TEST(Shape, NumbersRanksServerByServer) {
  EXPECT_EQ(parse_shape("3").super_pods, (Pods{{{0, 1, 2}}}));
  EXPECT_EQ(parse_shape("2 X 2").super_pods, (Pods{{{0, 1}, {2, 3}}}));
  EXPECT_EQ(parse_shape("2x1x2").super_pods, (Pods{{{0, 1}}, {{2, 3}}}));
}

TEST(Shape, AnythingElseIsRefused) {
  for (const char* text :
       {"", "0", "2x", "x2", "2xx2", "-1", "2 4", "1.5", "1x1x1x1", "2048x1024", "99999999999"}) {
    EXPECT_TRUE(fails([&] { parse_shape(text); }, ErrorKind::invalid_argument, "PxSxD")) << text;
  }
}

TEST(RankTable, ServersGoByLowestRankAndRanksByDevice) {
  const RankLayout layout = parse_rank_table(servers);
  EXPECT_EQ(layout.super_pods, (Pods{{{2, 0}, {1}}}));
  EXPECT_EQ(layout.root_host, "127.0.0.2");
  EXPECT_EQ(layout.root_port, 6000);
  EXPECT_EQ(parse_rank_table(with_pods("b", "a")).super_pods, (Pods{{{2, 0}}, {{1}}}));
  EXPECT_EQ(parse_rank_table(edited(servers, "host_ip", "note")).root_host, "");
}

TEST(RankTable, GroupsCountRanksInListOrderUnlessTheyGiveThem) {
  EXPECT_EQ(parse_rank_table(groups).super_pods, (Pods{{{0, 3}, {1, 2}}}));
  EXPECT_EQ(parse_rank_table(groups).root_host, "127.0.0.3");
  std::string numbered(groups);
  for (const int rank : {3, 0, 2}) {
    numbered =
        edited(numbered, R"({"server_id")", fmt::format(R"({{"rank_id": {}, "server_id")", rank));
  }
  EXPECT_EQ(parse_rank_table(numbered).super_pods, (Pods{{{0, 1}, {3, 2}}}));
}

TEST(RankTable, ReadsTheSameHoweverItIsSaved) {
  for (const std::string& table :
       {fmt::format("\xef\xbb\xbf{}\r\n", servers), edited(servers, "\n", "\r\n"),
        edited(servers, R"("10")", "10"), edited(servers, R"("10")", "10.0"),
        edited(servers, R"("1.0")", "1.0"), edited(servers, R"("")", "null"),
        edited(servers, "{", R"({"extra": [{"rank_id": true}], )")}) {
    EXPECT_EQ(parse_rank_table(table).super_pods, (Pods{{{2, 0}, {1}}})) << table;
  }
}

TEST(RankTable, FixedWordsMayHaveAnyCaseAndSpaces) {
  for (const auto& [from, to] : {std::pair{"completed", "COMPLETED"},
                                 {"completed", " Completed "},
                                 {"1.0", " 1.0 "},
                                 {"status", " Status"},
                                 {"host_ip", "Host_IP"},
                                 {"127.0.0.2", " 127.0.0.2 "}}) {
    const RankLayout layout = parse_rank_table(edited(servers, from, to));
    EXPECT_EQ(layout.super_pods, (Pods{{{2, 0}, {1}}})) << to;
    EXPECT_EQ(layout.root_host, "127.0.0.2") << to;
  }
  EXPECT_EQ(parse_rank_table(edited(groups, "127.0.0.3", "127.0.0.3 ")).super_pods,
            (Pods{{{0, 3}, {1, 2}}}));
  expect_refusal(edited(servers, "completed", "INITIALIZING"), "not ready");
  expect_refusal(edited(servers, "device_ip", "RANK_ID"), R"("rank_id" is used twice)");
}

TEST(RankTable, AWrongServerListIsRefusedWithPlaceAndCause) {
  const std::vector<std::array<std::string_view, 3>> mistakes{
      {"completed", "initializing", "status: the table is not ready"},
      {"completed", "done", R"(status: "done" is neither)"},
      {"status", "state", "top level: status is missing"},
      {"version", "edition", "version is missing"},
      {"1.0", "3.0", R"(version: "3.0" is not known)"},
      {"1.0", "2.0", "top level: rank_list is missing"},
      {R"("2")", "3", "server_count: it is 3, but the table lists 2"},
      {R"("a")", R"("b")", R"(server_list[1]: server_id "b" is used twice)"},
      {R"("b")", R"("")", "server_list[0]: server_id is empty"},
      {R"("b")", "[]", "server_id: expected a string or a number, but found a list"},
      {R"("device":)", R"("device": [], "x":)", "server_list[0].device: the list is empty"},
      {R"("device":)", R"("device": 1, "x":)", "device: expected a list, but found 1"},
      {R"("1")", "0", "device[0]: rank_id 0 is used twice, first at server_list[0].device[0]"},
      {R"("1")", "3", "and rank 1 is missing"},
      {R"("1")", "-1", "server_list[0].device[0].rank_id: expected a whole number"},
      {R"("1")", "1.5", "but found 1.5"},
      {R"("9")", "10", R"(device[1]: device_id 10 is used twice in server "a")"},
      {"6000", "65536", "host_port: expected a whole number from 0 to 65535"},
      {"127.0.0.2", "127.0.0.256", R"(host_ip: "127.0.0.256" is not an IPv4 or IPv6)"},
      {"device_ip", "rank_id", R"(server_list[0].device[0]: the key "rank_id" is used twice)"}};
  for (const auto& [from, to, message] : mistakes)
    expect_refusal(edited(servers, from, to), message);
}

TEST(RankTable, WrongSuperPodsAndGroupsAreRefused) {
  const std::string pods = with_pods("a", "b");
  expect_refusal(with_pods("a", "a"), R"(server_id "a" is already in super_pod_list[0])");
  expect_refusal(with_pods("a", "c"), R"([1].server_list[0]: server_id "c" is not in)");
  expect_refusal(edited(pods, R"("q")", R"("p")"), R"(super_pod_id "p" is used twice)");
  expect_refusal(edited(pods, "}]},", R"(}]}], "rest": [)"), R"("b" is in no super pod)");
  expect_refusal(edited(pods, "1.2", "1.0"), R"(super pods need version "1.2")");
  expect_refusal(edited(groups, R"("3")", "4"), "group_list[0].instance_count: it is 4");
  expect_refusal(edited(groups, R"("b")", R"("b", "rank_id": 1)"), "everywhere or nowhere");
  expect_refusal(R"({"group_list": []})", "no group has an instance");
}

/// Rank r has the networks `networks[r]`, as in `0a 1p`: each is a layer and a letter. Its
/// `local_id` is 9 - r.
std::string rank_list(const std::vector<std::string_view>& networks) {
  std::vector<std::string> ranks;
  for (const std::string_view own : networks) {
    std::vector<std::string> levels;
    for (const std::string_view level : split(own, ' ')) {
      levels.push_back(fmt::format(
          R"({{"net_layer": {0}, "net_instance_id": "{1}", "net_type": "CLOS", "rank_addr_list": [
          {{"addr_type": "EID", "addr": "df00"}}, {{"addr_type": "ipv4", "addr": "127.0.{0}.{2}"}}]}})",
          level[0], level[1], ranks.size()));
    }
    ranks.push_back(fmt::format(
        R"({{"rank_id": {0}, "local_id": {1}, "device_id": 0, "host_port": 600{0}, "level_list": [{2}]}})",
        ranks.size(), 9 - ranks.size(), fmt::join(levels, ",")));
  }
  std::ranges::reverse(ranks);
  return fmt::format(
      R"({{"version": "2.0", "status": "completed", "rank_count": {}, "rank_list": [{}]}})",
      ranks.size(), fmt::join(ranks, ","));
}

TEST(RankTable, InVersion2LayerZeroIsTheServerAndTheNextTheSuperPod) {
  const auto pods_of = [](const std::vector<std::string_view>& networks) {
    return parse_rank_table(rank_list(networks)).super_pods;
  };
  EXPECT_EQ(pods_of({"0a", "0a"}), (Pods{{{1, 0}}}));
  EXPECT_EQ(pods_of({"0a", "0b"}), (Pods{{{0}, {1}}}));
  EXPECT_EQ(pods_of({"0a 3z", "0b 3z", "0a 3z"}), (Pods{{{2, 0}, {1}}}));
  EXPECT_EQ(pods_of({"0a 1p 7z", "0b 1q 7z", "0c 1p 7z"}), (Pods{{{0}, {2}}, {{1}}}));
  EXPECT_EQ(pods_of({"0a 1p", "0b 1q"}), (Pods{{{0}}, {{1}}}));
  EXPECT_EQ(pods_of({"0a 1p 2x 3z", "0b 1q 2x 3z", "0c 1r 2y 3z"}), (Pods{{{0}}, {{1}}, {{2}}}));
  EXPECT_EQ(pods_of({"0a 3z", "0b 1p 3z", "0c 1p 3z", "0d 3z"}), (Pods{{{0}}, {{1}, {2}}, {{3}}}));
  EXPECT_EQ(pods_of({"3z", "3z"}), (Pods{{{0}, {1}}}));
}

TEST(RankTable, InVersion2TheRootIsRankZerosHighestIpAddress) {
  const RankLayout layout = parse_rank_table(rank_list({"0a 3z", "0b 3z"}));
  EXPECT_EQ(layout.root_host, "127.0.3.0");
  EXPECT_EQ(layout.root_port, 6000);
  const std::string alone = rank_list({"0a"});
  EXPECT_EQ(parse_rank_table(edited(alone, "ipv4", "Eid")).root_host, "");
  EXPECT_EQ(parse_rank_table(edited(edited(alone, "ipv4", "IPV6"), "127.0.0.0", "::1")).root_host,
            "::1");
}

TEST(RankTable, AWrongRankListIsRefusedWithPlaceAndCause) {
  const std::string table = rank_list({"0a 1p", "0a 1p"});
  const std::vector<std::array<std::string_view, 3>> mistakes{
      {"completed", "initializing", "status: the table is not ready"},
      {R"(count": 2)", R"(count": 3)", "rank_count: it is 3, but the table lists 2"},
      {R"(rank_id": 1)", R"(rank_id": 0)",
       "rank_list[1]: rank_id 0 is used twice, first at rank_list[0]"},
      {R"(rank_id": 1)", R"(rank_id": 2)", "rank_list[0]: rank_id 2 is out of range"},
      {R"(local_id": 8)", R"(local_id": 9)",
       R"(rank_list[1]: local_id 9 is used twice in server "a")"},
      {"device_id", "device", "rank_list[0]: device_id is missing"},
      {"6001", "70000", "rank_list[0].host_port: expected a whole number from 0 to 65535"},
      {R"("level_list":)", R"("level_list": [], "x":)",
       "rank_list[0].level_list: the list is empty"},
      {R"(layer": 1)", R"(layer": 8)",
       "level_list[1].net_layer: expected a whole number from 0 to 7"},
      {R"(layer": 0)", R"(layer": 1)", "level_list[1].net_layer: layer 1 comes after layer 1"},
      {R"("a")", R"(" ")", "level_list[0].net_instance_id: it is blank"},
      {R"("p")", R"("q")",
       R"(rank_list[1]: its net_instance_id in layer 1 is "p", but that of rank_list[0] is "q")"},
      {"EID", "MAC", R"(rank_addr_list[0].addr_type: "MAC" is not known)"},
      {"ipv4", "ipv6", R"(rank_addr_list[1].addr: "127.0.0.1" is not an IPv6 address)"}};
  for (const auto& [from, to, message] : mistakes) expect_refusal(edited(table, from, to), message);
  expect_refusal(R"({"version": "2.0", "peer_list": [], "edge_list": []})", "a wiring description");
}

TEST(RankTable, WhatIsNotJsonOrTooLargeIsRefused) {
  using namespace std::string_view_literals;
  expect_refusal("", "line 1, column 1: not valid JSON");
  expect_refusal("{\r\n \"a\": 1,}", "line 2, column 9: not valid JSON");
  expect_refusal("{}\0x"sv, "line 1, column 3: not valid JSON");
  expect_refusal("\xff\xfe{\0}\0"sv, "UTF-16");
  expect_refusal("{\0}\0"sv, "UTF-16");
  expect_refusal("[]", "top level: expected an object");
  expect_refusal(std::string(1'000'000, '['), "nested more than 64 deep");
  expect_refusal(std::string(most_rank_table_bytes + 1, ' '), "limit of 256 MiB");
}

}  // namespace
}  // namespace plait::kit
