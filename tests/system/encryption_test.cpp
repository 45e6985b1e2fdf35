// Whole jobs between two hosts, with a tap on the cable.

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>

#include <cstring>

#include "interfaces/host/descriptor.hpp"
#include "platform/os/variables.hpp"
#include "tests/system/allocation_count.hpp"
#include "tests/system/harness.hpp"
#include "tests/system/hosts.hpp"
#include "tests/system/own_sockets.hpp"

namespace plait {
namespace {

constexpr std::string_view tensor_pattern = "a tensor's bytes";

/// Sees the packets of one of this host's devices, in both directions.
class WireTap {
 public:
  explicit WireTap(const char* device) : socket_(::socket(AF_PACKET, SOCK_RAW, 0)) {
    constexpr int room_bytes = 16 << 20;
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room_bytes, sizeof room_bytes);
    sockaddr_ll where{};
    where.sll_family = AF_PACKET;
    where.sll_protocol = htons(ETH_P_ALL);
    where.sll_ifindex = static_cast<int>(::if_nametoindex(device));
    EXPECT_EQ(::bind(socket_.get(), reinterpret_cast<sockaddr*>(&where), sizeof where), 0);
  }

  /// Since the last time.
  [[nodiscard]] std::string seen() const {
    std::string all;
    std::string packet(1 << 17, '\0');
    for (ssize_t bytes = 0;
         (bytes = ::recv(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT)) > 0;)
      all.append(packet, 0, bytes);
    return all;
  }

 private:
  Descriptor socket_;
};

/// Even ranks are on one host, and odd ranks on the other.
class Tapped : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = TwoHosts::why_impossible(); !why.empty()) GTEST_SKIP() << why;
    hosts_.emplace();
  }

  void run(TestJob job, const RankBody& body) {
    job.hosting = Hosting::processes;
    job.make_runtime = [this] {
      hosts_->enter(std::stoi(variable("PLAIT_RANK").value()) % 2);
      ::setenv("PLAIT_ROOT", TwoHosts::address(0).c_str(), 1);
      ::setenv("PLAIT_SECRET", "of the tapped job", 1);
      cable.emplace("cable");
      return Runtime();
    };
    run_job(job, body);
  }

  std::optional<WireTap> cable;

 private:
  std::optional<TwoHosts> hosts_;
};

/// By a collective and by a message, small and large.
void pass_the_pattern(Communicator& group) {
  for (const std::size_t repeats : {1, 5000}) {
    std::string text;
    for (std::size_t i = 0; i < repeats; ++i) text += tensor_pattern;
    std::string copy = group.rank() == 0 ? text : std::string(text.size(), ' ');
    group.broadcast(copy, 0);
    EXPECT_TRUE(copy == text);
    if (group.rank() == 1) group.send(text, 0);
    if (group.rank() == 0) group.receive(copy, 1);
    EXPECT_TRUE(copy == text);
  }
  group.barrier();
}

TEST_F(Tapped, NothingCanBeReadFromStartUpToShrink) {
  for (const char* retry : {"L1:0", "L1:1"}) {
    run({.options = {.name = "a telling name", .retry = retry}}, [&](Rank& self) {
      pass_the_pattern(self.world);
      self.meet();
      Communicator survivors = self.world.shrink();
      pass_the_pattern(survivors);
      const std::string seen = cable->seen();
      EXPECT_GT(seen.size(), 4 * 5000 * tensor_pattern.size());
      // Cards have the settings, contacts their addresses, and a failure's notice the group's name.
      for (const std::string_view words : std::initializer_list<std::string_view>{
               tensor_pattern, "BUFFSIZE", "unix:plait-", "a telling name"})
        EXPECT_EQ(seen.find(words), std::string::npos) << words;
    });
  }
}

TEST_F(Tapped, WithEncryptionOffTensorsCanBeReadButNotTheKeys) {
  run({.options = {.encrypt = false}}, [&](Rank& self) {
    pass_the_pattern(self.world);
    const std::string seen = cable->seen();
    EXPECT_NE(seen.find(tensor_pattern), std::string::npos);
    EXPECT_EQ(seen.find("unix:plait-"), std::string::npos);
  });
}

TEST_F(Tapped, TcpWithinAHostIsExempt) {
  run({.ranks = 3, .options = {.algorithm = "flat:mesh", .transport = "tcp"}}, [&](Rank& self) {
    const WireTap inside("lo");
    self.meet();
    pass_the_pattern(self.world);
    EXPECT_EQ(inside.seen().find(tensor_pattern) != std::string::npos, self.rank != 1);
    EXPECT_EQ(cable->seen().find(tensor_pattern), std::string::npos);
  });
}

TEST_F(Tapped, BytesThatARankDidNotSealAreAnErrorThatSaysSo) {
  run({}, [&](Rank& self) {
    const std::vector<OwnSocket> before = own_sockets();
    self.meet();
    std::array values{1.0F, 2.0F};
    self.world.all_reduce(values, values);
    self.meet();
    if (self.rank == 0) {
      EXPECT_FAILS(system, "altered on the way", self.world.all_reduce(values, values));
    } else {
      const std::string record = std::string("\x17\x03\x03\x00\x31", 5) + std::string(0x31, 'x');
      // The link's socket is the one that is new.
      for (const OwnSocket& socket : own_sockets()) {
        const auto is_same = [&](const OwnSocket& old) {
          return old.descriptor == socket.descriptor &&
                 std::memcmp(&old.storage, &socket.storage, socket.length) == 0;
        };
        if (socket.is_tcp() && std::ranges::none_of(before, is_same))
          ::send(socket.descriptor, record.data(), record.size(), MSG_NOSIGNAL);
      }
    }
    self.meet();
  });
}

// A call that sleeps may allocate, so one clean window is enough.
TEST_F(Tapped, RepeatCallsMakeNoAllocation) {
  run({}, [](Rank& self) {
    std::vector<float> values(20'000);
    std::array<int, 1> allocated{1};
    for (int window = 0; window < 1000 && allocated[0] != 0; ++window) {
      const std::uint64_t before = allocation_count();
      for (const std::size_t count : {4, 20'000})
        self.world.all_reduce(std::span(values).first(count), std::span(values).first(count));
      allocated[0] = allocation_count() == before ? 0 : 1;
      self.world.all_reduce(allocated, allocated);
    }
    EXPECT_EQ(allocated[0], 0);
  });
}

TEST(EncryptionSetting, RanksMustAgreeOnIt) {
  const Runtime runtime;
  const std::string token = runtime.create_root_token();
  run_threads(2, [&](int rank) {
    EXPECT_FAILS(mismatch, "ENCRYPT=0",
                 Communicator::from_token(runtime, token, rank, 2, {.encrypt = rank == 0}));
  });
}

}  // namespace
}  // namespace plait
