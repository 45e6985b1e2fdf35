#include "apps/cli/parts/info.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "apps/cli/json_line.hpp"
#include "apps/library/parts.hpp"
#include "bus/plugins.hpp"
#include "interfaces/collective/vocabulary.hpp"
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

Json gather_facts() {
  const DeviceProfile profile = probe_hardware();
  Json facts{{"version", version()},         {"cpu", cpu_model()},
             {"cores", profile.cores},       {"l1_bytes", profile.l1_bytes},
             {"l2_bytes", profile.l2_bytes}, {"last_cache_bytes", profile.last_cache_bytes},
             {"simd", simd_target()}};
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

int run_info(bool json) {
  Json facts = gather_facts();
  if (json) {
    print_json_line(facts);
  } else {
    const Json changes = facts["changes"];
    facts.erase("changes");
    facts["cuda"] = cuda_as_text(facts["cuda"]);
    for (const auto& fact : facts.items())
      fmt::print("{:<18}{}\n", fact.key(), as_text(fact.value()));
    for (const Json& one : changes) {
      fmt::print("{:<18}{} {}, from {}\n", as_text(one["change"]), as_text(one["kind"]),
                 as_text(one["name"]), as_text(one["from"]));
    }
  }
  return 0;
}

}  // namespace plait
