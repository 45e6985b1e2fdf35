#include "components/transport_manager/link_drivers.hpp"

#include <fmt/format.h>

#include "components/transport_manager/links/drivers.hpp"
#include "components/transport_manager/links/verbs.hpp"
#include "platform/random.hpp"

namespace plait {

LinkDrivers::LinkDrivers(const Services& services)
    : services_(services), runtime_name_(random_hex(12)) {
  drivers_[LinkKind::same_process] = same_process_driver(services.device);
  drivers_[LinkKind::shared_memory] = shared_memory_driver(services.device);
  drivers_[LinkKind::tcp] = tcp_driver(services.device);
}

LinkDriver& LinkDrivers::of(LinkKind kind) {
  const auto found = drivers_.find(kind);
  if (found == drivers_.end())
    throw Error(ErrorKind::internal, fmt::format("there is no driver for {}", name_of(kind)));
  return *found->second;
}

const std::string& LinkDrivers::why_no_rdma() {
  if (why_no_rdma_) return *why_no_rdma_;
  try {
    drivers_.emplace(LinkKind::verbs, verbs_driver(services_.device, services_.network));
    return why_no_rdma_.emplace();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::invalid_argument) throw;
    return why_no_rdma_.emplace(error.what());
  }
}

}  // namespace plait
