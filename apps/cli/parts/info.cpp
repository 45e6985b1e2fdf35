#include "apps/cli/parts/info.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "apps/cli/json_line.hpp"
#include "apps/cli/launcher/cpu_shares.hpp"
#include "apps/library/parts.hpp"
#include "bus/plugins.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/host/text.hpp"
#include "plait/error.hpp"
#include "plait/graph.hpp"
#include "platform/devices/cpu/kernels/move.hpp"
#include "platform/devices/cuda/card.hpp"
#include "platform/os/hardware.hpp"

namespace plait {
namespace {

using Json = nlohmann::ordered_json;

Json facts_of_cuda() {
  try {
    const int release = cuda::driver().version;
    const cuda::CardFacts card(0);
    return {{"card", card.name},
            {"capability", fmt::format("sm_{}", card.capability)},
            {"memory_bytes", card.memory_bytes},
            {"driver", fmt::format("{}.{}", release / 1000, release % 1000 / 10)}};
  } catch (const Error& error) {
    return {{"unusable", error.what()}};
  }
}

/// The sockets or nodes that `cpus` are in. If the system does not tell, there is one.
std::vector<int> parts_with(const Cpus& cpus, const std::vector<CpuPlace>& places,
                            int CpuPlace::*part) {
  std::set<int> parts;
  for (const int cpu : cpus)
    parts.insert(cpu < std::ssize(places) ? std::max(places[cpu].*part, 0) : 0);
  return {parts.begin(), parts.end()};
}

void add_placement(Json& facts, int ranks) {
  const Cpus cpus = described_cpus();
  const std::vector<CpuPlace> places = cpu_places();
  const std::vector<int> packages = parts_with(cpus, places, &CpuPlace::package);
  facts["sockets"] = packages.size();
  facts["numa_nodes"] = parts_with(cpus, places, &CpuPlace::numa_node).size();
  if (ranks == 0) return;
  for (const Cpus& share : share_cpus(cpus, ranks)) {
    std::vector<int> sockets = parts_with(share, places, &CpuPlace::package);
    for (int& socket : sockets)
      socket = static_cast<int>(std::ranges::find(packages, socket) - packages.begin());
    facts["pinned_ranks"].push_back(
        {{"sockets", sockets},
         {"numa_nodes", parts_with(share, places, &CpuPlace::numa_node)},
         {"cpus", share}});
  }
}

void print_pinned_ranks(const Json& ranks) {
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const auto runs = [&](const char* key) {
      return describe_runs(ranks[rank][key].get<std::vector<int>>());
    };
    fmt::print("rank {:<13}socket {}; node {}; CPUs {}\n", rank, runs("sockets"),
               runs("numa_nodes"), runs("cpus"));
  }
}

Json gather_facts(int ranks) {
  const DeviceProfile profile = probe_hardware();
  Json facts{{"version", version()},         {"cpu", cpu_model()},
             {"cores", profile.cores},       {"l1_bytes", profile.l1_bytes},
             {"l2_bytes", profile.l2_bytes}, {"last_cache_bytes", profile.last_cache_bytes},
             {"simd", simd_target()}};
  add_placement(facts, ranks);
  facts["cuda"] = facts_of_cuda();
  const Registry parts = parts_for({});
  facts["interface"] = interface_version();
  facts["plugins"] = parts.origins();
  Json changes = Json::array();
  const auto list = [&](const char* key, const Labels& shelf) {
    for (const Label& label : shelf.labels()) {
      facts[key].push_back(label.name);
      if (label.origin.empty()) continue;
      changes.push_back({{"kind", shelf.kind()},
                         {"name", label.name},
                         {"change", label.is_added ? "added" : "replaced"},
                         {"from", label.origin}});
    }
  };
  list("components", parts.actors());
  list("algorithms", parts.algorithms());
  list("passes", parts.passes());
  list("operators", parts.operators());
  list("strategies", parts.strategies());
  list("links", parts.links());
  list("devices", parts.devices());
  facts["collectives"] = collective_names;
  facts["types"] = type_names;
  facts["ops"] = op_names;
  facts["graph_operations"] = supported_operations(Runtime());
  facts["changes"] = changes;
  return facts;
}

std::string as_text(const Json& value) {
  if (value.is_array() && value.empty()) return "none";
  if (value.is_array())
    return fmt::to_string(fmt::join(value.get<std::vector<std::string>>(), ", "));
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string cuda_as_text(const Json& facts) {
  if (facts.contains("unusable")) return "unusable: " + as_text(facts["unusable"]);
  return fmt::format("{}, {}, {} MiB, with a driver for CUDA {}", as_text(facts["card"]),
                     as_text(facts["capability"]), facts["memory_bytes"].get<std::size_t>() >> 20U,
                     as_text(facts["driver"]));
}

}  // namespace

int run_info(int ranks, bool json) {
  Json facts = gather_facts(ranks);
  if (json) {
    print_json_line(facts);
  } else {
    const Json changes = facts["changes"];
    const Json pinned_ranks = facts["pinned_ranks"];
    facts.erase("changes");
    facts.erase("pinned_ranks");
    facts["cuda"] = cuda_as_text(facts["cuda"]);
    for (const auto& fact : facts.items())
      fmt::print("{:<18}{}\n", fact.key(), as_text(fact.value()));
    for (const Json& one : changes) {
      fmt::print("{:<18}{} {}, from {}\n", as_text(one["change"]), as_text(one["kind"]),
                 as_text(one["name"]), as_text(one["from"]));
    }
    print_pinned_ranks(pinned_ranks);
  }
  return 0;
}

}  // namespace plait
