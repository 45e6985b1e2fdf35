#include "platform/os/hardware.hpp"
#include "platform/os/cpu_quota.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/utsname.h>

#include <fstream>
#include <thread>

#include "tests/support/scratch_folder.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;

/// A file system with only what a test writes into it.
class FakeRoot : public ScratchFolder {
 protected:
  void write(const fs::path& file, const std::string& text) const {
    fs::create_directories((folder / file).parent_path());
    std::ofstream(folder / file) << text << '\n';
  }

  void join_v2(const std::string& cgroup) const {
    write("proc/self/mountinfo",
          "22 1 8:1 / / rw - ext4 /dev/root rw\n"
          "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate");
    write("proc/self/cgroup", "0::" + cgroup);
  }

  void limit_v1(const fs::path& directory, const std::string& quota_us) const {
    write(directory / "cpu.cfs_quota_us", quota_us);
    write(directory / "cpu.cfs_period_us", "100000");
  }
};

TEST_F(FakeRoot, NoCgroupMeansNoQuota) { EXPECT_EQ(cpu_quota(folder), std::nullopt); }

TEST_F(FakeRoot, AContainerSeesItsQuotaAtTheTop) {
  join_v2("/");
  write("sys/fs/cgroup/cpu.max", "150000 100000");
  EXPECT_EQ(cpu_quota(folder), 1.5);
}

TEST_F(FakeRoot, TheTightestAncestorSetsTheQuota) {
  join_v2("/pods/pod:7/task");
  write("sys/fs/cgroup/pods/cpu.max", "800000 100000");
  write("sys/fs/cgroup/pods/pod:7/cpu.max", "100000 50000");
  write("sys/fs/cgroup/pods/pod:7/task/cpu.max", "400000 100000");
  write("sys/fs/cgroup/pods/sibling/cpu.max", "10000 100000");
  EXPECT_EQ(cpu_quota(folder), 2.0);
}

TEST_F(FakeRoot, AnUnlimitedOrMalformedFileIsNoQuota) {
  join_v2("/");
  for (const char* text : {"max 100000", "", "100000", "100000 0", "-5 100000", "a b"}) {
    write("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(cpu_quota(folder), std::nullopt) << text;
  }
}

TEST_F(FakeRoot, AQuotaDoesNotBindAProcessOutsideItsCgroup) {
  join_v2("/../elsewhere");
  write("sys/fs/cgroup/cpu.max", "100000 100000");
  EXPECT_EQ(cpu_quota(folder), std::nullopt);
}

TEST_F(FakeRoot, Version1FollowsTheCpuControllerAlone) {
  write("proc/self/mountinfo",
        "31 30 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 30 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 30 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw");
  write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/job/step\n0::/");
  limit_v1("sys/fs/cgroup/cpu,cpuacct/other", "10000");
  limit_v1("sys/fs/cgroup/cpu,cpuacct/job", "250000");
  limit_v1("sys/fs/cgroup/cpu,cpuacct/job/step", "-1");
  EXPECT_EQ(cpu_quota(folder), 2.5);
}

TEST_F(FakeRoot, AMountMayShowPartOfTheHierarchyUnderEscapedNames) {
  write("proc/self/mountinfo",
        R"(32 30 0:28 /docker/a\134x2db /my\040cgroups rw - cgroup cgroup rw,cpu)");
  write("proc/self/cgroup", R"(2:cpu:/docker/a\x2db/inner)");
  limit_v1("my cgroups/inner", "50000");
  EXPECT_EQ(cpu_quota(folder), 0.5);
}

TEST_F(FakeRoot, CoresAreTheAllowedCpusCutToTheQuota) {
  const auto allowed = static_cast<int>(allowed_cpus().size());
  join_v2("/");
  EXPECT_EQ(probe_hardware(folder).cores, allowed);
  for (const auto& [limit, cores] :
       {std::pair{"20 100", 1}, {"190 100", 1}, {"9999999999999 1", allowed}}) {
    write("sys/fs/cgroup/cpu.max", limit);
    EXPECT_EQ(probe_hardware(folder).cores, cores) << limit;
  }
}

TEST_F(FakeRoot, TheModelIsTheProcessorsNameOrElseTheArchitecture) {
  utsname system{};
  ASSERT_EQ(uname(&system), 0);
  EXPECT_EQ(cpu_model(folder), system.machine);
  write("proc/cpuinfo", "processor\t: 0\nmodel\t\t: 49\nmodel name\t: Some CPU @ 2.00GHz  ");
  EXPECT_EQ(cpu_model(folder), "Some CPU @ 2.00GHz");
}

TEST(Hardware, APinnedThreadHasOneCoreAndStaysPinned) {
  const int cpu = allowed_cpus().back();
  std::thread([cpu] {
    std::vector<cpu_set_t> mask(cpu / CPU_SETSIZE + 1);
    const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
    CPU_SET_S(cpu, bytes, mask.data());
    ASSERT_EQ(sched_setaffinity(0, bytes, mask.data()), 0);
    EXPECT_EQ(probe_hardware().cores, 1);
    EXPECT_EQ(allowed_cpus(), std::vector{cpu});
  }).join();
}

TEST(Hardware, CacheSizesAreTheKernels) {
  const fs::path caches =
      "/sys/devices/system/cpu/cpu" + std::to_string(allowed_cpus().front()) + "/cache";
  std::vector<std::size_t> sizes;
  for (int index = 0;; ++index) {
    std::size_t kibibytes = 0;
    std::ifstream(caches / ("index" + std::to_string(index)) / "size") >> kibibytes;
    if (kibibytes == 0) break;
    sizes.push_back(kibibytes * 1024);
  }
  if (sizes.size() < 3) GTEST_SKIP() << "the kernel lists no second-level cache";

  // The kernel lists L1 data, L1 instructions, L2 and so on. Cores may share any of them.
  const DeviceProfile profile = probe_hardware();
  EXPECT_EQ(sizes[0] % profile.l1_bytes, 0U);
  EXPECT_LE(profile.l2_bytes, sizes[2]);
  EXPECT_EQ(profile.last_cache_bytes, sizes.back());
}

TEST(Hardware, ProbingPrintsNothing) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  probe_hardware();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
}

}  // namespace
}  // namespace plait
