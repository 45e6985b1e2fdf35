#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>

#include "apps/kit/expectations.hpp"
#include "apps/kit/memory_network.hpp"
#include "apps/kit/mock_actor.hpp"
#include "apps/kit/node.hpp"
#include "apps/kit/stepped_scheduler.hpp"

namespace plait::kit {

inline testing::AssertionResult failed(const Answer& answer, ErrorKind kind,
                                       std::string_view text = "") {
  return fails([&] { answer.get(); }, kind, text);
}

/// Runs one component on a real bus, with mocks as the other actors:
///
///     mock("planner").hold<Plan>();
///     start("dispatcher", make_my_dispatcher);
///     const Answer answer = ask(Payload::make<Prepare>());
///     scheduler.advance(1min);
///     EXPECT_TRUE(failed(answer, ErrorKind::timeout));
class ComponentTest : public testing::Test {
 public:
  MockActor& mock(std::string_view name) { return mocks_[std::string(name)]; }

  /// Each call starts another node, as if in another process on the same network.
  Node& start(std::string_view name, const Registry::Factory& component) {
    name_ = name;
    Registry registry = parts.without_actors();
    registry.add(name, component);
    for (auto& [peer, actor] : mocks_) registry.add(peer, actor.factory());
    return nodes_.emplace_back(registry, scheduler, network);
  }

  /// The same with the one of `parts`.
  Node& start(std::string_view name) {
    if (parts.actors().labels().empty())
      throw std::logic_error("there are no parts to start; set parts = parts_for({}) first");
    return start(name, parts.actors()[name]);
  }

  /// The same with the one actor that `add` puts into a registry, and the parts that come with it.
  Node& start_own(void (*add)(Registry&)) {
    add(parts = {});
    return start(parts.actors().labels().at(0).name);
  }

  Node& node(std::size_t index = 0) {
    if (index >= nodes_.size()) throw std::logic_error("that node has not been started");
    return nodes_[index];
  }

  /// Asks the component, and runs until nothing more can happen without the clock.
  Answer ask(const Payload& request, std::size_t node_index = 0) {
    Answer answer = node(node_index).ask(name_, request);
    scheduler.run();
    return answer;
  }

  /// The algorithms, passes and so on that the component finds. `parts_for({})` gives Plait's own.
  Registry parts;
  SteppedScheduler scheduler;
  MemoryNetwork network;

 protected:
  void TearDown() override {
    for (Node& each : nodes_) each.bus.stop();
    scheduler.clear();
    for (Node& each : nodes_) each.handles.clear();
  }

 private:
  std::string name_;
  std::map<std::string, MockActor> mocks_;
  std::deque<Node> nodes_;
};

}  // namespace plait::kit
