// Jobs on a kernel that lacks what gVisor lacks. tests/gvisor/run.sh runs others on gVisor itself.

#include <sched.h>
#include <sys/mount.h>

#include <filesystem>
#include <fstream>

#include "platform/os/hardware.hpp"
#include "tests/support/call_filter.hpp"
#include "tests/support/process.hpp"
#include "tests/system/collective_check.hpp"
#include "tests/system/process_suite.hpp"

namespace plait {
namespace {

bool take_own_mounts() {
  return ::unshare(CLONE_NEWNS) == 0 &&
         ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

bool mount_own_proc() { return ::mount("proc", "/proc", "proc", 0, nullptr) == 0; }

void do_without_what_gvisor_lacks() {
  for (const char* folder : {"/proc/sys/kernel/random", "/sys/devices/system/cpu"})
    ASSERT_EQ(::mount("none", folder, "tmpfs", 0, nullptr), 0) << folder;
  // Only the CPUs' numbers are left.
  std::filesystem::create_directory("/sys/devices/system/cpu/cpu0");
  std::ofstream("/sys/devices/system/cpu/online") << "0-" << allowed_cpus().back();
  refuse(SYS_fallocate, SECCOMP_RET_ERRNO | EOPNOTSUPP);
  refuse(SYS_process_vm_readv, SECCOMP_RET_ERRNO | ENOSYS);
}

class Sandboxes : public testing::Test {
 protected:
  void SetUp() override {
    if (!passes_in_child([] { ::_exit(take_own_mounts() && mount_own_proc() ? 0 : 1); }))
      GTEST_SKIP() << "making mount namespaces takes root";
  }
};

TEST_F(Sandboxes, RunAJobInSharedMemory) {
  const auto make_runtime = [] {
    EXPECT_TRUE(take_own_mounts());
    do_without_what_gvisor_lacks();
    return Runtime();
  };
  run_job({.hosting = Hosting::processes,
           .options = {.transport = "shm"},
           .make_runtime = make_runtime},
          [](Rank& self) {
            for (const bool shared : {false, true, true})
              check_every_collective(self, {.count = 20'011, .shared_input = shared});
          });
}

TEST_F(Sandboxes, LetTheLauncherPinItsRanks) {
  EXPECT_TRUE(passes_in_child([] {
    ASSERT_TRUE(take_own_mounts());
    do_without_what_gvisor_lacks();
    const ProcessResult result =
        Process(plait_command({"launch", "--ranks", "2", "--pin", "--", "true"})).finish();
    EXPECT_EQ(result.exit_code, 0);
    EXPECT_EQ(result.errors, "");
  }));
}

TEST_F(Sandboxes, AreEachAHostOfTheirOwn) {
  EXPECT_TRUE(passes_in_child([] {
    const std::string root = "unix:plait-test-" + std::to_string(::getpid());
    const auto join_from_a_sandbox = [&](const char* rank, bool is_later) {
      ASSERT_TRUE(take_own_mounts() && (!is_later || mount_own_proc()));
      do_without_what_gvisor_lacks();
      ::setenv("PLAIT_ROOT", root.c_str(), 1);
      ::setenv("PLAIT_SIZE", "2", 1);
      ::setenv("PLAIT_RANK", rank, 1);
      ::setenv("PLAIT_SECRET", "the secret of this test", 1);
      ::setenv("PLAIT_SOCKET_IFNAME", "lo", 1);
      EXPECT_FAILS(invalid_argument, "ranks 0 and 1 are on different hosts",
                   Communicator::from_environment(Runtime(), {.transport = "shm"}));
    };
    EXPECT_TRUE(passes_in_child([&] { join_from_a_sandbox("1", true); },
                                [&] { join_from_a_sandbox("0", false); }));
  }));
}

}  // namespace
}  // namespace plait
