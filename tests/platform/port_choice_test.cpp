#include "platform/verbs/port_choice.hpp"

#include <vector>

#include "apps/kit/expectations.hpp"

namespace plait::verbs {
namespace {

using kit::fails;

constexpr Gid link_local{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr Gid ipv6{0x20, 0x01, 0x0d, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr Gid ipv4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, 1};

class PortChoiceTest : public testing::Test {
 public:
  std::vector<PortAddress> addresses{{"ib0", 1, 0, link_local, Fabric::infiniband, false},
                                     {"roce0", 1, 0, link_local, Fabric::roce_v1},
                                     {"roce0", 1, 1, link_local, Fabric::roce_v2},
                                     {"roce0", 1, 2, ipv4, Fabric::roce_v1},
                                     {"roce0", 1, 3, ipv6, Fabric::roce_v2},
                                     {"roce0", 1, 4, ipv4, Fabric::roce_v2}};
  PortSettings settings;

  PortAddress choose() const { return choose_port(addresses, settings); }
};

TEST_F(PortChoiceTest, PrefersRoceV2WithARoutableAddress) {
  for (const int best : {4, 3}) {
    EXPECT_EQ(choose().gid_index, best);
    addresses.pop_back();
  }
  EXPECT_EQ(choose().gid_index, 1);
}

TEST_F(PortChoiceTest, PrefersInfiniBandIfItIsActive) {
  addresses[0].active = true;
  EXPECT_EQ(choose().device, "ib0");
}

TEST_F(PortChoiceTest, SettingsOverrideThePreference) {
  settings = {.device = "roce0", .port = 1, .gid_index = 2};
  EXPECT_EQ(choose().gid_index, 2);
}

TEST_F(PortChoiceTest, AWrongSettingIsNamedWithTheChoices) {
  const auto attempt = [&] { choose(); };
  settings.port = 2;
  EXPECT_TRUE(fails(attempt, ErrorKind::invalid_argument, "PLAIT_IB_PORT is \"2\""));
  settings.device = "eth0";
  EXPECT_TRUE(fails(attempt, ErrorKind::invalid_argument, "ib0, roce0"));
  settings = {.device = "ib0", .port = 1, .gid_index = 0};
  EXPECT_TRUE(fails(attempt, ErrorKind::invalid_argument, "port 1 of ib0 is not active"));
}

TEST_F(PortChoiceTest, NoActivePortIsTheMachinesFault) {
  for (const std::size_t count : {1, 0}) {
    addresses.resize(count);
    EXPECT_TRUE(fails([&] { choose(); }, ErrorKind::system));
  }
}

}  // namespace
}  // namespace plait::verbs
