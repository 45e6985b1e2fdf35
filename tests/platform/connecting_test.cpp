// What a connection that does not come about says of its peer.

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include <atomic>
#include <cstring>
#include <fstream>

#include "apps/kit/expectations.hpp"
#include "platform/net/addresses.hpp"
#include "platform/net/authentication.hpp"
#include "platform/net/packet_socket.hpp"
#include "platform/net/sockets.hpp"
#include "platform/threads/device_threads.hpp"
#include "tests/support/call_filter.hpp"
#include "tests/support/child.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait::kit {
namespace {

bool finds_nobody(PacketSocket& socket) {
  return eventually([&] { return !socket.receive() && !socket.ended().empty(); }) &&
         means_nobody_listens(socket.ended());
}

/// A listener that has room for one caller, and callers until one finds none.
class FullBacklogs : public ScratchFolder {
 protected:
  void SetUp() override {
    ScratchFolder::SetUp();
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    (folder / "busy").string().copy(address.sun_path, sizeof address.sun_path - 1);
    ASSERT_EQ(::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    ASSERT_EQ(::listen(listener.get(), 1), 0);
    network = system_network(threads.reactor(), folder);
    for (int i = 0; i < 2; ++i) earlier.push_back(network->connect("unix:busy"));
    late = std::make_unique<PacketSocket>(network->connect("unix:busy"), 100);
    late->send("hello");
    ASSERT_FALSE(late->flush() || late->receive());
    ASSERT_EQ(late->ended(), "");
  }

  std::atomic<int> calls = 0;
  Descriptor listener{::socket(AF_UNIX, SOCK_STREAM, 0)};
  DeviceThreads threads{1};
  std::unique_ptr<Network> network;
  std::vector<std::unique_ptr<Socket>> earlier;
  std::unique_ptr<PacketSocket> late;
};

TEST_F(FullBacklogs, HoldACallerUpUntilThereIsRoom) {
  late->when_ready([&] { ++calls; });
  for (int i = 0; i < 2; ++i) ::close(::accept(listener.get(), nullptr, nullptr));
  ASSERT_TRUE(eventually([&] { return calls > 0; }));
  ASSERT_TRUE(late->flush());
  const Descriptor accepted(::accept(listener.get(), nullptr, nullptr));
  std::array<char, 9> packet{};
  ASSERT_EQ(::read(accepted.get(), packet.data(), packet.size()), packet.size());
  EXPECT_EQ(std::string_view(&packet[4], 5), "hello");
}

TEST_F(FullBacklogs, DoNotHideThatTheirListenerDies) {
  listener = {};
  EXPECT_TRUE(finds_nobody(*late));
}

TEST_F(FullBacklogs, KeepTheirAddress) {
  EXPECT_TRUE(fails([&] { network->listen("unix:busy"); }, ErrorKind::system, "in use"));
}

using Connections = ScratchFolder;

TEST_F(Connections, FindNobodyWhereAListenerHasGone) {
  const DeviceThreads threads(1);
  const std::string name = "unix:" + folder.filename().string();
  for (const auto& [directory, where] :
       {std::pair<std::string, std::string>{"", name}, {folder, name}, {"", "tcp:127.0.0.1:0"}}) {
    const auto network = system_network(threads.reactor(), directory);
    const std::string address = network->listen(where)->address();
    PacketSocket socket(network->connect(address), 100);
    socket.send("anybody there?");
    EXPECT_TRUE(finds_nobody(socket)) << directory << address << ": " << socket.ended();
  }
}

/// In a child, with a reactor and no thread.
void with_failing_call(unsigned call, int error,
                       const std::function<void(Network&, const std::string&)>& body) {
  EXPECT_TRUE(passes_in_child([&] {
    const auto network = system_network(std::make_shared<Reactor>([] {}));
    const auto listener = network->listen("tcp:127.0.0.1:0");
    refuse(call, SECCOMP_RET_ERRNO | error);
    body(*network, listener->address());
  })) << error;
}

TEST_F(Connections, WaitWhileThisMachineLacksSomething) {
  for (const int error : {EAGAIN, EINTR, ENOBUFS, ENOMEM}) {
    with_failing_call(SYS_connect, error, [](Network& network, const std::string& address) {
      PacketSocket socket(network.connect(address), 100);
      EXPECT_FALSE(socket.receive());
      EXPECT_EQ(socket.ended(), "");
    });
  }
}

TEST_F(Connections, DoNotBlameThePeerForAWriteThatLacksMemory) {
  with_failing_call(SYS_sendmsg, ENOBUFS, [](Network& network, const std::string& address) {
    PacketSocket socket(network.connect(address), 100);
    EXPECT_TRUE(fails([&] { socket.send("hello"); }, ErrorKind::system, "buffer space"));
  });
}

TEST_F(Connections, WaitForAPortWhenAllAreInUse) {
  if (!passes_in_child([] { ::_exit(::unshare(CLONE_NEWNET)); }))
    GTEST_SKIP() << "making a network namespace takes root";
  EXPECT_TRUE(passes_in_child([] {
    ASSERT_EQ(::unshare(CLONE_NEWNET), 0);
    ifreq loopback{};
    std::strcpy(loopback.ifr_name, "lo");
    loopback.ifr_flags = IFF_UP;
    ASSERT_EQ(::ioctl(Descriptor(::socket(AF_INET, SOCK_DGRAM, 0)).get(), SIOCSIFFLAGS, &loopback),
              0);
    const auto allow_ports = [](const char* range) {
      std::ofstream("/proc/sys/net/ipv4/ip_local_port_range") << range;
    };
    allow_ports("40000 40000");
    const auto network = system_network(std::make_shared<Reactor>([] {}));
    const auto listener = network->listen("tcp:127.0.0.1:5000");
    const auto first = network->connect(listener->address());
    PacketSocket second(network->connect(listener->address()), 100);
    second.send("hello");
    EXPECT_FALSE(second.flush() || second.receive());
    EXPECT_EQ(second.ended(), "");
    allow_ports("40000 40010");
    EXPECT_TRUE(eventually([&] { return second.flush(); }));
    EXPECT_FALSE(second.receive());
    EXPECT_EQ(second.ended(), "");
  }));
}

}  // namespace
}  // namespace plait::kit
