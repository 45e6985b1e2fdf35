#include "components/collective_planner/guest.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "bus/registry.hpp"
#include "components/collective_planner/recipe.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

/// A ring makes 6 for each member and way.
constexpr std::int64_t most_calls_per_share = 1024;

class WatchedStage final : public Stage {
 public:
  WatchedStage(Stage& stage, int ways) : stage_(stage), ways_(ways) {}

  [[nodiscard]] int size() const override { return stage_.size(); }
  [[nodiscard]] int me() const override { return stage_.me(); }
  [[nodiscard]] int root() const override { return stage_.root(); }
  [[nodiscard]] int socket_of(int member) const override { return stage_.socket_of(member); }

  void send(int to, Share share) override { stage_.send(peer(to), checked(share)); }
  void receive(int from, Share share) override { stage_.receive(peer(from), checked(share)); }
  void contribute(int to, Share share) override { stage_.contribute(peer(to), checked(share)); }
  void accumulate(int from, Share share) override { stage_.accumulate(peer(from), checked(share)); }
  void copy_in(Share share) override { stage_.copy_in(checked(share)); }

  void next_step() override {
    count_call();
    ++step;
    is_step_open = false;
    stage_.next_step();
  }

  int step = 0;
  bool is_step_open = false;

 private:
  [[nodiscard]] int peer(int member) const {
    if ((std::int64_t{member} - me()) % size() == 0)
      throw std::logic_error("it names the member itself as its peer");
    return member;
  }

  Share checked(Share share) {
    count_call();
    is_step_open = true;
    if (share.way < Share::all_ways || share.way >= ways_)
      throw std::logic_error(fmt::format("it names way {}, but ways() is {}", share.way, ways_));
    return share;
  }

  void count_call() {
    if (const std::int64_t most = most_calls_per_share * size() * ways_; ++calls_ > most)
      throw std::logic_error(fmt::format("it does not end within {} calls", most));
  }

  Stage& stage_;
  int ways_;
  std::int64_t calls_ = 0;
};

}  // namespace

void Guest::watch(Collective collective, Stage& stage) const {
  WatchedStage watched(stage, ways());
  try {
    perform(*inner_, collective, watched);
    if (watched.is_step_open) stage.next_step();
  } catch (...) {
    throw Error(ErrorKind::internal,
                fmt::format("the algorithm \"{}\" fails in step {} of {}, for member {} of {}: {}",
                            name(), watched.step, name_of(collective), stage.me(), stage.size(),
                            current_error().what()));
  }
}

Algorithms algorithms_in(const Registry& registry) {
  Algorithms algorithms;
  for (const Label& label : registry.algorithms().labels()) {
    const auto& algorithm = registry.algorithms()[label.name];
    algorithms.push_back(label.origin.empty() ? algorithm
                                              : std::make_shared<Guest>(algorithm, label.is_added));
  }
  return algorithms;
}

}  // namespace plait
