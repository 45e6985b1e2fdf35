#include "components/transport_manager/link_drivers.hpp"

#include <fmt/format.h>

#include "bus/registry.hpp"
#include "components/transport_manager/links/drivers.hpp"
#include "components/transport_manager/links/verbs.hpp"
#include "platform/os/random.hpp"

namespace plait {

std::vector<LinkType> builtin_links() {
  return {{"same_process", LinkKind::same_process, same_process_driver},
          {"shm", LinkKind::shared_memory, shared_memory_driver},
          {"tcp", LinkKind::tcp, tcp_driver},
          {"verbs", LinkKind::verbs, verbs_driver}};
}

std::string link_name(LinkKind kind) {
  return builtin_links()[static_cast<std::size_t>(kind)].name;
}

LinkDrivers::LinkDrivers(const Services& services)
    : services_(services), runtime_name_(random_hex(12)) {}

LinkDriver& LinkDrivers::of(const std::string& link) {
  std::unique_ptr<LinkDriver>& driver = drivers_[link];
  if (!driver)
    driver = services_.registry.links()[link]->make_driver(
        {services_.scheduler, services_.heap, services_.network});
  if (!driver)
    throw Error(ErrorKind::internal, fmt::format("the link \"{}\" made no driver", link));
  return *driver;
}

std::unique_ptr<Link> LinkDrivers::loop_link(const LinkShape& shape) const {
  return make_loop_link(shape, {services_.scheduler, services_.heap, services_.network});
}

const std::string& LinkDrivers::why_no_rdma() {
  if (why_no_rdma_) return *why_no_rdma_;
  try {
    of(link_name(LinkKind::verbs));
    return why_no_rdma_.emplace();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::invalid_argument) throw;
    return why_no_rdma_.emplace(error.what());
  }
}

}  // namespace plait
