#include "apps/kit/replay.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "apps/kit/memory_network.hpp"
#include "apps/kit/node.hpp"
#include "apps/kit/stepped_scheduler.hpp"
#include "bus/recording/marks.hpp"
#include "interfaces/collective/group.hpp"
#include "interfaces/host/text.hpp"
#include "platform/formats/graph_file.hpp"
#include "platform/net/authentication.hpp"
#include "platform/os/hardware.hpp"

namespace plait::kit {
namespace {

using Json = nlohmann::ordered_json;
using Kind = SentMessage::Kind;
using Message = Recording::Message;

/// The same whichever version of the format it was recorded in.
Json describe_graph(const ir::Graph& graph) {
  return "graph #" + to_hex(digest_of(format_graph(graph, GraphFormat::binary)).substr(0, 6));
}

Json json_of(const Payload& payload, const std::function<Json(Handle)>& show) {
  return Json::parse(payload_json(payload, [&](Handle handle) { return show(handle).dump(); }));
}

Json as_recorded(const Message& message, const Operators& operators) {
  return json_of(message.payload, [&](Handle handle) {
    const auto found = message.objects.find(handle);
    const bool is_graph = found != message.objects.end() && found->second.index() == 0;
    return is_graph ? describe_graph(parse_graph(std::get<0>(found->second), operators))
                    : "an object";
  });
}

std::vector<Handle> handles_in(const Payload& payload) {
  std::vector<Handle> handles;
  rewritten(payload, [&](Handle handle) { return handles.emplace_back(handle); });
  return handles;
}

std::string brief(const Json& value) {
  constexpr std::size_t most_letters = 200;
  const std::string text = value.dump();
  return text.size() <= most_letters ? text : text.substr(0, most_letters) + "...";
}

/// Names the first place at which they differ.
std::string contrast(const Json& was, const Json& is) {
  Json::json_pointer place(Json::diff(was, is).at(0).at("path").get<std::string>());
  while (!place.empty() && (place.back() == "-" || !was.contains(place) || !is.contains(place)))
    place.pop_back();
  return fmt::format("{} was {}, and is {}", place.empty() ? "the answer" : place.to_string(),
                     brief(was.at(place)), brief(is.at(place)));
}

class Replayer {
 public:
  Replayer(const Recording& recording, std::string component, const Registry& parts)
      : recording_(recording),
        component_(std::move(component)),
        operators_(parts.all_operators()),
        node_(cast(parts), scheduler_, network_, probe_hardware()) {}

  ~Replayer() {
    node_.bus.stop();
    scheduler_.clear();
    node_.handles.clear();
  }

  Replay run() {
    for (const Message& message : recording_.messages) {
      if (message.kind == Kind::reply) replies_[message.number] = &message;
      // Whichever actor asked it then, since the component's work may be shared out differently.
      if (message.kind == Kind::request && !message.from.empty()) questions_.push_back(&message);
    }
    const TimePoint start = scheduler_.now();
    for (const Message& message : recording_.messages) {
      const auto wait = message.time - (scheduler_.now() - start);
      scheduler_.advance(std::max(std::chrono::floor<Milliseconds>(wait), Milliseconds(0)));
      if (players_.contains(message.from)) {
        if (message.kind == Kind::reply) compare(message);
      } else if (message.kind == Kind::event) {
        if (const auto event = revive(message)) node_.bus.publish(*event);
      } else if (message.kind == Kind::request && message.to == component_) {
        ask(message);
      }
    }
    return result_;
  }

 private:
  struct Asked {
    const Message* request;
    Answer answer;
  };

  /// The component, the actors that have been added, which may do its work, and a stand-in for
  /// every other.
  Registry cast(const Registry& parts) {
    Registry registry = parts.without_actors();
    for (const Label& actor : parts.actors().labels()) {
      if (actor.name == component_ || actor.is_added) {
        registry.add(actor.name, parts.actors()[actor.name]);
        players_.insert(actor.name);
        continue;
      }
      registry.add(actor.name, [this, name = actor.name](Context& context) {
        context.answer_the_rest([this, name](const Payload& question, const Responder& responder) {
          answer(name, question, responder);
        });
        return std::make_unique<Actor>();
      });
    }
    return registry;
  }

  [[nodiscard]] Json as_replayed(const Payload& payload) const {
    return json_of(rewritten(payload, std::identity()), [&](Handle handle) {
      const auto graph = node_.handles.find<ir::Graph>(handle);
      return graph ? describe_graph(*graph) : "an object";
    });
  }

  /// The message with handles of this node. If one stands for something that is lost, a reply goes
  /// without it, and anything else is left out.
  std::optional<Payload> revive(const Message& message) {
    for (const auto& [handle, object] : message.objects) {
      if (const auto* group = std::get_if<Recording::GroupFacts>(&object)) {
        if (handles_.contains(handle)) continue;
        handles_[handle] = node_.handles.put(
            std::make_shared<Group>(group->name, group->rank, group->size, scheduler_));
      } else {
        handles_[handle] = node_.handles.put(
            std::make_shared<ir::Graph>(parse_graph(std::get<0>(object), operators_)));
      }
    }
    const auto is_known = [&](Handle handle) { return handles_.contains(handle); };
    if (message.kind != Kind::reply && !std::ranges::all_of(handles_in(message.payload), is_known))
      return std::nullopt;
    return rewritten(message.payload,
                     [&](Handle handle) { return is_known(handle) ? handles_[handle] : 0; });
  }

  void ask(const Message& request) {
    if (const auto payload = revive(request)) {
      asked_[request.number] = {&request, node_.ask(component_, *payload)};
    } else {
      ++result_.skipped;
    }
  }

  void answer(const std::string& actor, const Payload& question, const Responder& responder) {
    const Json content = as_replayed(question);
    const auto same = std::ranges::find_if(questions_, [&](const Message* recorded) {
      return recorded->to == actor && recorded->payload.type_id() == question.type_id() &&
             as_recorded(*recorded, operators_) == content;
    });
    const auto reply = same != questions_.end() ? replies_.find((*same)->number) : replies_.end();
    if (same != questions_.end()) questions_.erase(same);
    if (const auto payload = reply != replies_.end() ? revive(*reply->second) : std::nullopt) {
      responder.reply(*payload);
      return;
    }
    result_.differences.push_back(fmt::format("it asks {} {} {}, which the recording cannot answer",
                                              actor, question.type_name(), brief(content)));
    responder.fail({ErrorKind::internal, "the recording has no answer to this"});
  }

  void compare(const Message& reply) {
    const auto found = asked_.find(reply.number);
    if (found == asked_.end()) return;
    ++result_.compared;
    const Answer& answer = found->second.answer;
    const Json was = as_recorded(reply, operators_);
    const Json is = answer.given() ? as_replayed(answer.payload()) : Json();
    std::string difference;
    if (!answer.given()) {
      difference = "it has not answered in the time that the recorded one took";
    } else if (answer.payload().type_id() != reply.payload.type_id()) {
      difference = fmt::format("the answer was {} {}, and is {} {}", reply.payload.type_name(),
                               brief(was), answer.payload().type_name(), brief(is));
    } else if (was != is) {
      difference = contrast(was, is);
    } else {
      return;
    }
    result_.differences.push_back(fmt::format("request {}, {}: {}", reply.number,
                                              found->second.request->payload.type_name(),
                                              difference));
  }

  const Recording& recording_;
  std::string component_;
  Operators operators_;
  std::set<std::string> players_;
  std::vector<const Message*> questions_;  // Until they are asked again.
  std::map<std::uint64_t, const Message*> replies_;
  std::map<std::uint64_t, Asked> asked_;
  std::map<Handle, Handle> handles_;  // From the recording's to this node's.
  Replay result_;
  SteppedScheduler scheduler_;
  MemoryNetwork network_;
  Node node_;
};

}  // namespace

Replay replay(const Recording& recording, std::string_view component, const Registry& parts) {
  return Replayer(recording, parts.actors().label(component).name, parts).run();
}

}  // namespace plait::kit
