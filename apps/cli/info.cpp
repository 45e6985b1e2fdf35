#include "apps/cli/info.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "apps/library/runtime_core.hpp"
#include "components/collective_planner/algorithms/algorithms.hpp"
#include "interfaces/link.hpp"
#include "plait/graph.hpp"
#include "platform/hardware.hpp"
#include "platform/kernels/move.hpp"

namespace plait {
namespace {

using Json = nlohmann::ordered_json;

Json gather_facts() {
  const DeviceProfile profile = probe_hardware();
  Json facts{{"version", version()},         {"cpu", cpu_model()},
             {"cores", profile.cores},       {"l1_bytes", profile.l1_bytes},
             {"l2_bytes", profile.l2_bytes}, {"last_cache_bytes", profile.last_cache_bytes},
             {"simd", simd_target()}};
  const Registry components = builtin_components();
  for (const auto& [name, factory] : components.factories()) facts["components"].push_back(name);
  for (const auto& algorithm : builtin_algorithms())
    facts["algorithms"].push_back(algorithm->name());
  for (const LinkKind kind :
       {LinkKind::same_process, LinkKind::shared_memory, LinkKind::tcp, LinkKind::verbs})
    facts["links"].push_back(name_of(kind));
  facts["collectives"] = collective_names;
  facts["types"] = type_names;
  facts["ops"] = op_names;
  facts["graph_operations"] = supported_operations(Runtime());
  return facts;
}

std::string as_text(const Json& value) {
  if (value.is_array())
    return fmt::to_string(fmt::join(value.get<std::vector<std::string>>(), ", "));
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace

int run_info(bool json) {
  const Json facts = gather_facts();
  if (json) {
    fmt::print("{}\n", facts.dump(-1, ' ', false, Json::error_handler_t::replace));
  } else {
    for (const auto& fact : facts.items())
      fmt::print("{:<18}{}\n", fact.key(), as_text(fact.value()));
  }
  return 0;
}

}  // namespace plait
