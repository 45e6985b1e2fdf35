#include "platform/verbs/adapter.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <map>
#include <vector>

#include "plait/error.hpp"

namespace plait::verbs {
namespace {

/// At this limit or below, libibverbs prints a warning to a user other than root as it starts.
constexpr rlim_t useless_pinning_limit_bytes = rlim_t{32} << 10U;

/// Refuses the cases in which libibverbs would load its drivers for nothing, or print.
void check_machine() {
  if (::access("/dev/infiniband", F_OK) != 0) {
    throw Error(ErrorKind::system, "this machine has no RDMA device (there is no /dev/infiniband)");
  }
  rlimit limit{};
  if (::geteuid() != 0 && ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
      limit.rlim_cur <= useless_pinning_limit_bytes) {
    throw_verbs_error("use RDMA", ENOMEM);
  }
}

ibv_port_attr query_port(ibv_context* context, int port) {
  auto attributes = zeroed<ibv_port_attr>();
  check(ibv_query_port(context, port, &attributes), "query an RDMA port");
  return attributes;
}

Fabric fabric_of(const ibv_port_attr& port, const ibv_gid_entry& entry) {
  if (port.link_layer != IBV_LINK_LAYER_ETHERNET) return Fabric::infiniband;
  return entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? Fabric::roce_v2 : Fabric::roce_v1;
}

void survey(ibv_context* context, const std::string& name, std::vector<PortAddress>& addresses) {
  ibv_device_attr device{};
  check(::ibv_query_device(context, &device), "query " + name);
  for (int number = 1; number <= device.phys_port_cnt; ++number) {
    const ibv_port_attr port = query_port(context, number);
    // An address vector has eight bits for the index.
    for (int index = 0; index < std::min(port.gid_tbl_len, 256); ++index) {
      ibv_gid_entry entry{};
      if (ibv_query_gid_ex(context, number, index, &entry, 0) != 0) continue;
      addresses.push_back({.device = name,
                           .port = number,
                           .gid_index = index,
                           .gid = std::to_array(entry.gid.raw),
                           .fabric = fabric_of(port, entry),
                           .active = port.state == IBV_PORT_ACTIVE});
    }
  }
}

}  // namespace

Adapter::Adapter(const PortSettings& settings) {
  check_machine();
  int count = 0;
  const auto list = own(::ibv_get_device_list(&count), "list the RDMA devices");
  if (count == 0) {
    throw Error(ErrorKind::system,
                "libibverbs finds no RDMA device; is its driver (ibverbs-providers) installed?");
  }
  // An older kernel lets a fork take pinned pages from the parent, those of the driver's queues
  // too. This fails if the host has registered memory already; ours is safe even then.
  if (::ibv_is_fork_initialized() == IBV_FORK_DISABLED) ::ibv_fork_init();

  std::map<std::string, Owned<ibv_context>> contexts;
  std::vector<PortAddress> addresses;
  std::exception_ptr refusal;
  for (ibv_device* device : std::span(list.get(), count)) {
    if (device->transport_type != IBV_TRANSPORT_IB) continue;
    const std::string name = ::ibv_get_device_name(device);
    try {
      contexts[name] = own(::ibv_open_device(device), "open " + name);
      survey(contexts[name].get(), name, addresses);
    } catch (const Error&) {
      // A container may see devices that it is not allowed to open.
      if (settings.device == name) throw;
      refusal = std::current_exception();
    }
  }
  if (addresses.empty() && refusal) std::rethrow_exception(refusal);
  address_ = choose_port(addresses, settings);
  context_ = std::move(contexts[address_.device]);
  domain_ = own(::ibv_alloc_pd(context_.get()), "create an RDMA protection domain");
}

ibv_port_attr Adapter::port_attributes() const { return query_port(context(), address_.port); }

}  // namespace plait::verbs
