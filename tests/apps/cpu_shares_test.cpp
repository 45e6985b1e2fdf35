#include "apps/cli/launcher/cpu_shares.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

#include "platform/os/hardware.hpp"

namespace plait {
namespace {

using Shares = std::vector<Cpus>;

/// As under `taskset` or in a container: only some CPUs of two nodes of four are allowed.
class UnequalNodes : public testing::Test {
 protected:
  void SetUp() override {
    if (!tells_cpu_layout()) GTEST_SKIP() << "the system hides its CPUs, so hwloc is not asked";
    ::setenv("HWLOC_SYNTHETIC", "pack:2 numa:1 core:4 pu:1", 1);
  }
};

TEST_F(UnequalNodes, GetRanksByTheirCores) {
  EXPECT_EQ(share_cpus({0, 1, 2, 3, 6, 7}, 2), (Shares{{0, 1, 2, 3}, {6, 7}}));
  EXPECT_EQ(share_cpus({0, 1, 2, 3, 6, 7}, 3), (Shares{{0, 1}, {2, 3}, {6, 7}}));
}

TEST_F(UnequalNodes, AreLeftEmptyRatherThanStraddled) {
  EXPECT_EQ(share_cpus({0, 1, 2, 3, 4}, 2), (Shares{{0, 1}, {2, 3}}));
}

}  // namespace
}  // namespace plait
