#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "apps/cli/measure/trial.hpp"
#include "apps/kit/node.hpp"
#include "apps/library/runs.hpp"
#include "interfaces/schemas/transport_manager.capnp.h"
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

/// One rank: Plait's real actors and runs, driven as the library drives them, but by a job instead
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
  template <class Run>
  void drive(const std::shared_ptr<Run>& run);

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
  Member member_;
  kit::Answer opened_;
  /// What the next step of the job does, unless it is waiting for an answer.
  std::function<void()> next_;
  bool stopped_ = false;

  std::size_t steps_done_ = 0;
  Arena arena_;
  std::optional<Trial> trial_;
  std::shared_ptr<Executable> executable_;
  Call call_;
  std::vector<Transfer> batch_;
  Outcome outcome_;
};

}  // namespace plait::simulation
