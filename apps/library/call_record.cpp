#include "apps/library/call_record.hpp"

#include <nlohmann/json.hpp>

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
        Json{{"number", call.number}, {"collective", name_of(collective)}});
    if (collective < Collective::barrier)
      entry.update({{"count", call.elements()}, {"type", name_of(call.type())}});
    if (has_name(call.foreign())) entry["holding"] = name_of(call.foreign());
    if (reduces(collective)) entry["op"] = name_of(call.op());
    if (call.names_root()) entry["root"] = call.detail();
  }
  return record.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace plait
