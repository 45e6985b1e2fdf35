#include "apps/kit/conformance/conformance.hpp"

#include "apps/kit/conformance/link_suite.hpp"
#include "apps/kit/conformance/suites.hpp"
#include "apps/library/parts.hpp"

namespace plait::kit {

Checks conformance_checks(const RuntimeOptions& options, Scope scope) {
  const Registry parts = parts_for(options);
  Checks checks;
  const auto add = [&](const Labels& shelf, auto suite_of) {
    for (const Label& label : shelf.labels()) {
      if (label.origin.empty() && scope == Scope::changed_parts) continue;
      for (Check& check : suite_of(label)) {
        check.part = std::string(shelf.kind()) + " " + label.name;
        checks.push_back(std::move(check));
      }
    }
  };
  add(parts.actors(), [&](const Label& actor) { return actor_suite(options, actor.name); });
  add(parts.algorithms(),
      [&](const Label& one) { return algorithm_suite(options, parts, one.name); });
  add(parts.passes(), [&](const Label& pass) { return pass_suite(options, pass.name); });
  add(parts.operators(),
      [&](const Label& one) { return operator_suite(options, parts, one.name); });
  add(parts.strategies(), [&](const Label& one) { return strategy_suite(options, one.name); });
  add(parts.devices(), [&](const Label& one) { return device_suite(options, parts, one.name); });
  add(parts.links(), [&](const Label& label) {
    const LinkType& link = *parts.links()[label.name];
    if (link.like == LinkKind::verbs && label.origin.empty()) return Checks();
    Checks suite = link_suite(link);
    const bool is_shared = link.like != LinkKind::same_process;
    const Ranks job{.runtime = options,
                    .communicator = {.transport = is_shared ? label.name : "auto"},
                    .shares_a_runtime = !is_shared};
    suite.push_back({"", "CarriesCollectivesAndMessages", [job] {
                       check_collectives(job);
                       check_messages(job);
                     }});
    return suite;
  });
  return checks;
}

}  // namespace plait::kit
