#include "apps/cli/layout_flags.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <vector>

#include "apps/cli/command_actors.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/collective/limits.hpp"
#include "interfaces/host/actor_names.hpp"
#include "plait/error.hpp"
#include "platform/net/packet.hpp"
#include "platform/os/read_file.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

std::string rank_table_of(const std::vector<Topology::SuperPod>& layout) {
  std::vector<std::string> servers;
  std::vector<std::string> pods;
  for (const Topology::SuperPod& pod : layout) {
    std::vector<std::string> members;
    for (const Topology::Server& server : pod) {
      std::vector<std::string> devices;
      for (const int rank : server) {
        devices.push_back(fmt::format(R"({{"device_id":{},"rank_id":{}}})", devices.size(), rank));
      }
      members.push_back(fmt::format(R"({{"server_id":{}}})", servers.size()));
      servers.push_back(fmt::format(R"({{"server_id":{},"device":[{}]}})", servers.size(),
                                    fmt::join(devices, ",")));
    }
    pods.push_back(fmt::format(R"({{"super_pod_id":{},"server_list":[{}]}})", pods.size(),
                               fmt::join(members, ",")));
  }
  return fmt::format(
      R"({{"version":"1.2","status":"completed","server_list":[{}],"super_pod_list":[{}]}})",
      fmt::join(servers, ","), fmt::join(pods, ","));
}

}  // namespace

std::vector<Topology::SuperPod> read_layout(CommandActors& host, const std::string& topology_flag,
                                            const std::string& rank_table_flag) {
  const auto ask_matcher = [&](auto fill) {
    const Payload answer = host.ask<schema::ReadLayout>(actors::topology_matcher, fill);
    return decode(answer.as<schema::ReadLayout::Reply>().getLayout().getSuperPods());
  };
  if (rank_table_flag.empty()) {
    return ask_matcher(
        [&](auto request) { request.setShape(topology_flag.empty() ? "2" : topology_flag); });
  }
  if (!topology_flag.empty()) {
    throw Error(ErrorKind::invalid_argument, "give either --topology or --rank-table, not both");
  }
  const std::string table = read_file(rank_table_flag, most_rank_table_bytes);
  try {
    return ask_matcher([&](auto request) { request.setRankTable(data_of(table)); });
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", rank_table_flag, error.what()));
  }
}

InheritedRankTable::InheritedRankTable(const std::vector<Topology::SuperPod>& layout) {
  const std::string table = rank_table_of(layout);
  const Descriptor created(memfd_create("plait-rank-table", MFD_CLOEXEC));
  // The copy survives exec, and is none of the standard streams even if one of them is closed.
  if (created) file_ = Descriptor(fcntl(created.get(), F_DUPFD, STDERR_FILENO + 1));
  if (!file_ || write(file_.get(), table.data(), table.size()) != std::ssize(table)) {
    throw_system_error("pass the rank table on to the ranks");
  }
}

std::string InheritedRankTable::path() const {
  return fmt::format("/proc/self/fd/{}", file_.get());
}

}  // namespace plait
