#include "apps/library/runtime_core.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "apps/library/access.hpp"
#include "components/collective_planner/collective_planner.hpp"
#include "components/dispatcher/dispatcher.hpp"
#include "components/graph_optimizer/graph_optimizer.hpp"
#include "components/stream_manager/stream_manager.hpp"
#include "components/tiling_service/tiling_service.hpp"
#include "components/topology_matcher/topology_matcher.hpp"
#include "components/transport_manager/transport_manager.hpp"
#include "interfaces/actor_names.hpp"
#include "interfaces/text.hpp"
#include "platform/hardware.hpp"
#include "platform/sockets.hpp"
#include "platform/variables.hpp"

namespace plait {
namespace {

int count_threads(const RuntimeOptions& options, const DeviceProfile& profile) {
  constexpr int most_threads = 4096;
  // A collective runs on one thread, and a host often has a rank for each core. Graphs start more.
  constexpr int most_by_default = 4;
  if (options.device_threads < 0 || options.device_threads > most_threads) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("device_threads is {}; give 1 to {}, or 0 for automatic",
                            options.device_threads, most_threads));
  }
  return options.device_threads > 0 ? options.device_threads
                                    : std::min(profile.cores, most_by_default);
}

std::string read_socket_directory() {
  std::string directory = variable("PLAIT_SOCKET_DIR").value_or("");
  if (std::error_code error;
      !directory.empty() && !std::filesystem::is_directory(directory, error)) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("PLAIT_SOCKET_DIR is \"{}\", which is no directory", directory));
  }
  return directory;
}

}  // namespace

Registry builtin_components() {
  Registry registry;
  registry.add(actors::topology_matcher, make_topology_matcher);
  registry.add(actors::collective_planner, make_collective_planner);
  registry.add(actors::transport_manager, make_transport_manager);
  registry.add(actors::stream_manager, make_stream_manager);
  registry.add(actors::dispatcher, make_dispatcher);
  registry.add(actors::tiling_service, make_tiling_service);
  registry.add(actors::graph_optimizer, make_graph_optimizer);
  return registry;
}

Runtime make_runtime(const RuntimeOptions& options, const Registry& components) {
  return detail::Access::runtime(
      std::make_shared<detail::RuntimeLease>(std::make_shared<RuntimeCore>(options, components)));
}

RuntimeCore::RuntimeCore(const RuntimeOptions& options, const Registry& components)
    : is_interrupted_(options.is_interrupted),
      log_(lower_case(variable("PLAIT_LOG").value_or("off"))),
      socket_directory_(read_socket_directory()),
      profile_(probe_hardware()),
      threads_(count_threads(options, profile_), options.device_threads == 0 ? profile_.cores : 0),
      device_(profile_, threads_),
      network_(system_network(threads_.reactor(), socket_directory_)),
      bus_(components,
           {.device = device_, .network = *network_, .handles = handles_, .log = log_}) {}

bool RuntimeCore::is_interrupted() const {
  threads_.reactor()->check();
  return is_interrupted_ && !threads_.is_current_thread() && is_interrupted_();
}

void RuntimeCore::check_interrupt() const {
  if (is_interrupted()) throw Error(ErrorKind::aborted, "the wait for other ranks was interrupted");
}

void RuntimeCore::stop() {
  threads_.stop();
  bus_.stop();
  handles_.clear();
}

detail::RuntimeLease::~RuntimeLease() {
  if (!core_->birthplace.is_here()) {
    leave_to_parent(std::move(core_));
  } else if (core_->threads().is_current_thread()) {
    // A callback has dropped the last handle, and a thread cannot wait for itself.
    std::thread([core = core_] { core->stop(); }).detach();
  } else {
    core_->stop();
  }
}

}  // namespace plait
