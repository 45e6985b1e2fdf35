// Jobs on two hosts that have an active RDMA port, which works or does not.

#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>
#include <mutex>
#include <sstream>

#include "platform/os/variables.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/system/harness.hpp"

namespace plait {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view job_pattern = "a tensor's bytes";

void shell(const std::string& script) {
  const ProcessResult result = Process({"sh", "-ec", script}).finish();
  ASSERT_EQ(result.exit_code, 0) << result.errors;
}

/// As for any user but root.
void limit_pinning(rlim_t kib) {
  const rlimit limit{kib << 10U, kib << 10U};
  ASSERT_EQ(::setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  ASSERT_EQ(::syscall(SYS_capset, &header, none.data()), 0);
}

/// What this process's adapter reads and writes: the mappings that a fork leaves out.
std::string own_boxes() {
  std::string all;
  std::ifstream mappings("/proc/self/smaps");
  void* begin = nullptr;
  void* end = nullptr;
  for (std::string line; std::getline(mappings, line);) {
    if (line.find(" rw-p ") != std::string::npos) {
      char dash = 0;
      std::istringstream(line) >> begin >> dash >> end;
    } else if (line.starts_with("VmFlags:") && line.find(" dc") != std::string::npos) {
      all.append(static_cast<char*>(begin), static_cast<char*>(end));
      begin = end;
    }
  }
  return all;
}

/// Soft-RoCE knows no network namespaces. So the hosts, of ranks 0 and 1 and of the rest, differ in
/// their socket directory and their address.
class RdmaHosts : public ScratchFolder {
 protected:
  /// `hamper` runs first, on the last rank.
  void run(const CommunicatorOptions& options, const std::function<void()>& hamper,
           const std::function<void(const std::function<Communicator()>&)>& body) {
    // The harness's own communicator stays on one host.
    run_job({.ranks = ranks,
             .hosting = Hosting::processes,
             .make_runtime =
                 [&] {
                   if (variable("PLAIT_RANK") == std::to_string(ranks - 1)) hamper();
                   return Runtime();
                 }},
            [&](Rank& self) {
              const std::filesystem::path sockets = folder / std::to_string(self.rank / 2);
              std::filesystem::create_directory(sockets);
              ::setenv("PLAIT_SOCKET_DIR", sockets.c_str(), 1);
              ::setenv("PLAIT_SOCKET_IFNAME", self.rank < 2 ? "=lo" : "=dummy0", 1);
              ::setenv("PLAIT_ROOT", "127.0.0.1:4000", 1);
              ::setenv("PLAIT_SECRET", "of the job", 1);
              const Runtime runtime({.log = [this](LogLevel, std::string_view line) {
                const std::scoped_lock lock(mutex_);
                (log_ += line) += '\n';
              }});
              body([&] { return Communicator::from_environment(runtime, options); });
            });
  }

  void expect_links(Communicator& group, const std::string& kind) {
    std::vector values(50'000, group.rank() + 1);
    group.all_reduce(values, values);
    EXPECT_EQ(std::ranges::count(values, ranks * (ranks + 1) / 2), values.size());
    eventually([&] { return log().find("for collectives: " + kind) != std::string::npos; });
  }

  void expect_fallback(const std::function<void()>& hamper, const std::string& cause) {
    run({.algorithm = "flat:mesh"}, hamper, [&](const auto& create) {
      Communicator group = create();
      expect_links(group, "TCP");
      EXPECT_THAT(log(), HasSubstr("uses TCP, because RDMA does not work"));
      EXPECT_THAT(log(), HasSubstr(cause));
      EXPECT_THAT(log(), Not(HasSubstr("for collectives: RDMA")));
    });
    run({.transport = "verbs"}, hamper,
        [&](const auto& create) { EXPECT_FAILS(invalid_argument, cause, create()); });
  }

  std::string log() {
    const std::scoped_lock lock(mutex_);
    return log_;
  }

  static constexpr int ranks = 3;

 private:
  std::mutex mutex_;
  std::string log_;
};

TEST_F(RdmaHosts, UseRdmaIfItWorksAndEncryptUnlessToldNotTo) {
  for (const bool encrypt : {true, false}) {
    run(
        {.algorithm = "flat:mesh", .encrypt = encrypt}, [] { limit_pinning(4096); },
        [&](const auto& create) {
          Communicator group = create();
          expect_links(group, "RDMA");
          std::string text(job_pattern.size(), ' ');
          if (group.rank() == ranks - 1) text = job_pattern;
          group.broadcast(text, ranks - 1);
          EXPECT_EQ(text, job_pattern);
          const std::string boxes = own_boxes();
          EXPECT_GT(boxes.size(), 0);
          EXPECT_EQ(boxes.find(job_pattern) != std::string::npos, !encrypt);
        });
  }
}

TEST_F(RdmaHosts, AgreeOnTcpIfOneRankMayPinTooLittle) {
  expect_fallback([] { limit_pinning(64); }, "may pin only 64 KiB, so raise `ulimit -l`");
}

// The last rank's four links pin 2.2 MiB, though none of them is open yet.
TEST_F(RdmaHosts, DoNotPromiseTheSamePinnedMemoryToTwoCommunicators) {
  run(
      {.algorithm = "flat:mesh"}, [] { limit_pinning(3072); },
      [&](const auto& create) {
        Communicator first = create();
        EXPECT_THAT(log(), Not(HasSubstr("does not work")));
        Communicator second = create();
        expect_links(second, "TCP");
        expect_links(first, "RDMA");
      });
}

/// The last rank has one adapter and the rest another, each on a device that delivers nothing.
class TwoAdapters : public RdmaHosts {
 protected:
  /// Without its local route, an address is as far away as another machine's.
  static void add_adapters(const std::string& last_address) {
    shell(
        "for n in 1 2; do ip link add apart$n type dummy; ip link set apart$n up; done;"
        "ip address add 10.77.0.1/24 dev apart1; ip address add " +
        last_address +
        " dev apart2;"
        "for n in 1 2; do ip route flush table local dev apart$n;"
        "rdma link add rxe$n type rxe netdev apart$n; done");
    ::setenv("PLAIT_IB_DEVICE", "rxe1", 1);
  }
  static void use_the_other() { ::setenv("PLAIT_IB_DEVICE", "rxe2", 1); }

  void TearDown() override {
    RdmaHosts::TearDown();
    ::unsetenv("PLAIT_IB_DEVICE");
    shell("for n in 1 2; do rdma link delete rxe$n; ip link delete apart$n; done");
  }
};

TEST_F(TwoAdapters, AgreeOnTcpIfThereIsNoRouteBetweenThem) {
  add_adapters("fd77::1/64 nodad");
  expect_fallback(use_the_other, "cannot find an RDMA route");
}

TEST_F(TwoAdapters, AgreeOnTcpIfTheFabricDropsRoce) {
  add_adapters("10.77.0.2/24");
  expect_fallback(use_the_other, "an RDMA write between them did not arrive within 3 s");
}

}  // namespace
}  // namespace plait
