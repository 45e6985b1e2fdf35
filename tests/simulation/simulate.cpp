#include "tests/simulation/simulate.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "apps/kit/stepped_scheduler.hpp"
#include "tests/support/faulty_network.hpp"

namespace plait::simulation {
namespace {

using namespace std::chrono_literals;

class Simulation {
 public:
  explicit Simulation(const Scenario& scenario) : scenario_(scenario) {
    for (int rank = 0; rank < scenario.size; ++rank)
      ranks_.push_back(std::make_shared<Rank>(scenario, rank, scheduler_, network_->attach(rank)));
    scheduler_.run();
    for (const auto& rank : ranks_) rank->begin(ranks_);
  }

  ~Simulation() {
    for (const auto& rank : ranks_) rank->stop();
    scheduler_.clear();
    ranks_.clear();
    scheduler_.clear();
  }

  std::vector<Outcome> run() {
    std::multimap<Milliseconds, std::function<void()>> faults;
    for (const Milliseconds time : scenario_.break_times)
      faults.emplace(time, [this] { network_->break_a_connection(); });
    if (scenario_.loses_victim()) faults.emplace(scenario_.fatal_time, [this] { strike(); });
    for (const auto& [time, fault] : faults) {
      scheduler_.advance(time - elapsed());
      fault();
    }
    while (!has_ended() && elapsed() < 5 * scenario_.timeout) scheduler_.advance(100ms);

    std::vector<Outcome> outcomes;
    outcomes.reserve(ranks_.size());
    for (const auto& rank : ranks_) outcomes.push_back(rank->outcome());
    return outcomes;
  }

 private:
  [[nodiscard]] Milliseconds elapsed() const {
    return std::chrono::floor<Milliseconds>(scheduler_.now().time_since_epoch());
  }

  [[nodiscard]] bool has_ended() const {
    return std::ranges::all_of(
        ranks_, [&](const auto& rank) { return rank->outcome().ended || rank.get() == dead_; });
  }

  void strike() {
    if (scenario_.faults.fate == Fate::is_cut_off) {
      network_->cut_off(scenario_.victim);
      if (scenario_.faults.firewall) network_->refuse_at_cuts();
      return;
    }
    network_->kill(scenario_.victim);
    dead_ = ranks_[scenario_.victim].get();
    dead_->stop();
  }

  const Scenario& scenario_;
  kit::SteppedScheduler scheduler_;
  std::shared_ptr<kit::FaultyNetwork> network_ =
      std::make_shared<kit::FaultyNetwork>(scheduler_, scenario_.seed);
  std::vector<std::shared_ptr<Rank>> ranks_;
  Rank* dead_ = nullptr;
};

}  // namespace

std::vector<Outcome> simulate(const Scenario& scenario) { return Simulation(scenario).run(); }

}  // namespace plait::simulation
