// What the device holds once a queue pair is connected.

#include "platform/verbs/queue_pair.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "platform/net/sockets.hpp"
#include "platform/threads/device_threads.hpp"

namespace plait::verbs {
namespace {

/// Plait has loaded the library, but has no use for this function.
ibv_ah_attr path_in_device(const QueuePair& pair) {
  void* const library = ::dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
  const auto query = reinterpret_cast<decltype(&ibv_query_qp)>(::dlsym(library, "ibv_query_qp"));
  auto attributes = zeroed<ibv_qp_attr>();
  auto initial = zeroed<ibv_qp_init_attr>();
  EXPECT_EQ(query(pair.get(), &attributes, IBV_QP_AV, &initial), 0);
  ::dlclose(library);
  return attributes.ah_attr;
}

TEST(QueuePair, TakesItsTrafficClassAndServiceLevel) {
  DeviceThreads threads{1};
  const std::unique_ptr<Network> network = system_network(threads.reactor());
  const Adapter adapter({});
  const CompletionQueue completions(adapter, 2, *network, threads);
  for (const QualityOfService quality : {QualityOfService{}, {132, 4}, {255, 7}}) {
    QueuePair pair(adapter, completions, 1);
    pair.connect(pair.address(), quality);
    const ibv_ah_attr path = path_in_device(pair);
    EXPECT_EQ(path.grh.traffic_class, quality.traffic_class);
    EXPECT_EQ(pair.path_to(pair.address(), quality).sl, quality.service_level);
    // Soft-RoCE takes a service level, but does not keep it.
    if (!adapter.address().device.starts_with("rxe")) {
      EXPECT_EQ(path.sl, quality.service_level);
    }
  }
}

}  // namespace
}  // namespace plait::verbs
