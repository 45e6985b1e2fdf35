#include "apps/library/startup/layout_source.hpp"

#include <fmt/format.h>

#include <unordered_map>

#include "apps/library/runtime_core.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/collective/limits.hpp"
#include "interfaces/host/actor_names.hpp"
#include "platform/net/packet.hpp"
#include "platform/os/read_file.hpp"

namespace plait {
namespace {

template <class Fill>
GivenLayout ask_matcher(RuntimeCore& runtime, Fill fill) {
  const Payload answer = runtime.ask<schema::ReadLayout>(actors::topology_matcher, fill);
  const auto layout = answer.as<schema::ReadLayout::Reply>().getLayout();
  return {decode(layout.getSuperPods()), layout.getRootHost(), layout.getRootPort()};
}

}  // namespace

GivenLayout read_rank_table(RuntimeCore& runtime, const std::string& path) {
  const std::string table = read_file(path, most_rank_table_bytes);
  try {
    return ask_matcher(runtime, [&](auto request) { request.setRankTable(data_of(table)); });
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", path, error.what()));
  }
}

GivenLayout read_shape_or_table(RuntimeCore& runtime, const std::string& text) {
  if (text.find_first_not_of("0123456789xX ") != std::string::npos)
    return read_rank_table(runtime, text);
  return ask_matcher(runtime, [&](auto request) { request.setShape(text); });
}

std::vector<Topology::SuperPod> restrict_layout(const std::vector<Topology::SuperPod>& layout,
                                                const std::vector<int>& members) {
  std::unordered_map<int, int> new_ranks;
  for (const int member : members) new_ranks.emplace(member, new_ranks.size());
  std::vector<Topology::SuperPod> pods = layout;
  for (Topology::SuperPod& pod : pods) {
    for (Topology::Server& server : pod) {
      std::erase_if(server, [&](int rank) { return !new_ranks.contains(rank); });
      for (int& rank : server) rank = new_ranks[rank];
    }
    std::erase(pod, Topology::Server());
  }
  std::erase(pods, Topology::SuperPod());
  return pods;
}

}  // namespace plait
