#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "apps/cli/measure/trial.hpp"
#include "apps/kit/node.hpp"
#include "interfaces/schemas/transport_manager.capnp.h"
#include "interfaces/stream/call_order.hpp"
#include "tests/simulation/scenario.hpp"
#include "tests/support/dice.hpp"

namespace plait::simulation {

/// How a rank's program went.
struct Outcome {
  bool joined = false;
  bool ended = false;
  std::size_t wrong_elements = 0;
  std::optional<Error> error;
  TimePoint error_time;
  /// With whom it goes on; nobody if they are too few.
  std::vector<int> members;
};

/// One rank: Plait's real actors and calls, driven as the library drives them, but by a job instead
/// of a thread. It joins, takes the scenario's steps, and then leaves or regroups.
class Rank final : public Job {
 public:
  Rank(const Scenario& scenario, int rank, Scheduler& scheduler, std::unique_ptr<Network> network);

  /// Once the scheduler has run.
  [[nodiscard]] schema::Contact::Reader contact() const;
  void begin(const std::vector<std::shared_ptr<Rank>>& all);
  /// Nothing of it runs any more.
  void stop();

  [[nodiscard]] const Outcome& outcome() const { return outcome_; }

 private:
  using Then = std::function<void(const Payload&)>;

  Progress step() noexcept override;
  template <class Request, class Fill>
  void ask(std::string_view actor, Fill fill, Then then);
  void drive();

  void attach(const Payload& joined);
  void pause();
  void exchange();
  void prepare();
  void finish_step();
  void finish_program();
  void leave();
  void note_failure(const Error& error);

  const Scenario& scenario_;
  int rank_;
  kit::Dice dice_;
  std::unique_ptr<Network> network_;
  kit::Node node_;
  std::shared_ptr<Group> group_;
  Handle group_handle_;
  kit::Answer ordered_;
  std::shared_ptr<CallOrder> order_;
  std::shared_ptr<Messenger> messenger_;
  kit::Answer opened_;
  /// What the next step of the job does, unless it is waiting for an answer.
  std::function<void()> next_;
  bool stopped_ = false;

  std::size_t steps_done_ = 0;
  Arena arena_;
  std::optional<Trial> trial_;
  /// The step's calls that have not ended, among those that it may use.
  std::vector<SteppedCall*> pending_;
  std::array<std::unique_ptr<SteppedCall>, 2> calls_;
  Outcome outcome_;
};

}  // namespace plait::simulation
