#include "apps/library/call_record.hpp"

#include <nlohmann/json.hpp>

#include "interfaces/collective/composed_calls.hpp"

namespace plait {

std::string to_json(const Group& group) {
  using Json = nlohmann::ordered_json;
  Json record{{"group", group.name()},
              {"rank", group.rank()},
              {"size", group.size()},
              {"error", group.failed() ? Json(group.cause().what()) : Json()},
              {"calls", Json::array()}};
  for (const Signature& call : group.calls().recent()) {
    const Collective collective = call.collective();
    Json& entry = record["calls"].emplace_back(
        Json{{"number", call.number}, {"collective", name_of_call(call)}});
    if (has_elements(collective))
      entry.update({{"count", call.elements()}, {"type", name_of(call.type())}});
    if (has_name(call.foreign())) entry["holding"] = name_of(call.foreign());
    if (reduces(collective)) entry["op"] = name_of(call.op());
    const ComposedCall composed = ComposedCall::of(call);
    if (composed.is_scan()) entry["op"] = name_of(composed.op());
    if (composed.has_root()) entry["root"] = composed.argument;
    if (call.names_root()) entry["root"] = call.detail();
    if (is_for_experts(collective)) entry["experts"] = call.detail();
  }
  return record.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace plait
