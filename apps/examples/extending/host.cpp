// A host that embeds Plait on its own terms: it lends the thread, takes the log, and has an actor
// of its own on the bus.
//
//     plait launch --ranks 2 -- ./host

#include <array>
#include <future>
#include <iostream>
#include <plait/actor.hpp>
#include <plait/plait.hpp>
#include <thread>

namespace {

namespace schema = plait::schema;

/// Hears an event, and then asks a component.
class Monitor final : public plait::Actor {
 public:
  Monitor(plait::Context& context, std::promise<std::string>& news)
      : context_(context), news_(&news) {
    context.subscribe<schema::LinkOpened>([this](auto event) { report(event.getPeer()); });
  }

 private:
  void report(int peer) {
    const auto on_answer = [this, peer](const plait::Payload& answer) {
      const auto cpus = answer.as<schema::Locate::Reply>().getWhereabouts().getCpus().size();
      if (news_ == nullptr) return;
      std::exchange(news_, nullptr)
          ->set_value("a link to rank " + std::to_string(peer) + ", on " + std::to_string(cpus) +
                      " CPUs");
    };
    context_.ask(plait::actors::topology_matcher, plait::Payload::make<schema::Locate>(),
                 std::chrono::seconds(10), on_answer);
  }

  plait::Context& context_;
  std::promise<std::string>* news_;
};

}  // namespace

int main() {
  std::promise<std::string> news;
  const auto add_monitor = [&](plait::Registry& registry) {
    registry.add("monitor",
                 [&](plait::Context& context) { return std::make_unique<Monitor>(context, news); });
  };
  std::jthread worker;  // It is joined after the runtime has stopped.
  const plait::Runtime runtime({
      .lend_thread = [&](auto serve) { worker = std::jthread(std::move(serve)); },
      .log = [](plait::LogLevel,
                std::string_view line) { std::clog << "log: " + std::string(line) + "\n"; },
      .extensions = {plait::extension(add_monitor)},
  });

  auto world = plait::Communicator::from_environment(runtime);
  std::array value{world.rank() + 1};
  world.all_reduce(value, value);
  const std::string heard = world.size() > 1 ? news.get_future().get() : "nothing";
  std::cout << "the sum is " + std::to_string(value[0]) + "; the monitor heard of " + heard + "\n";
}
