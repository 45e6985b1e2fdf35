#include "components/topology_matcher/layout.hpp"

#include <fmt/format.h>

#include <numeric>

#include "interfaces/collective/limits.hpp"
#include "plait/error.hpp"
#include "platform/formats/json_document.hpp"

namespace plait {

int RankLayout::size() const { return Topology{.super_pods = super_pods}.size(); }

RankLayout parse_shape(std::string_view text) {
  const auto refusal = [text](const std::string& cause) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("the shape {} {}; write PxSxD, SxD or D (super pods, servers in "
                             "each, ranks in each), as in 2x4x8",
                             in_quotes(text), cause));
  };
  std::vector<std::size_t> factors;
  std::size_t ranks = 1;
  for (std::size_t first = 0; first <= text.size();) {
    if (factors.size() == level_count) throw refusal("has more than three parts");
    const std::string_view part = text.substr(first, text.find_first_of("xX", first) - first);
    const std::size_t factor = parse_whole_number(part).value_or(0);
    if (factor == 0) {
      throw refusal(fmt::format("has {} in place of a whole number from 1 to {}", in_quotes(part),
                                most_ranks));
    }
    ranks *= factor;
    if (ranks > most_ranks) throw refusal(fmt::format("has more than {} ranks", most_ranks));
    factors.push_back(factor);
    first += part.size() + 1;
  }
  factors.insert(factors.begin(), level_count - factors.size(), 1);

  RankLayout layout{.super_pods = {factors[0], Topology::SuperPod(factors[1])}};
  int next_rank = 0;
  for (Topology::SuperPod& pod : layout.super_pods) {
    for (Topology::Server& server : pod) {
      server.resize(factors[2]);
      std::iota(server.begin(), server.end(), next_rank);
      next_rank = server.back() + 1;
    }
  }
  return layout;
}

LevelCost default_cost(LinkKind kind) {
  switch (kind) {
    case LinkKind::tcp:
      return {.latency_us = 10, .message_us = 5, .bandwidth_gbs = 2.5};
    case LinkKind::verbs:
      return {.latency_us = 2, .message_us = 0.3, .bandwidth_gbs = 12};
    case LinkKind::same_process:
    case LinkKind::shared_memory:
      break;
  }
  return {.latency_us = 0.15, .message_us = 0.03, .bandwidth_gbs = 10};
}

}  // namespace plait
