#include "interfaces/collective/analysis/deadlock.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace plait {
namespace {

using Id = JobGraph::Id;

/// A task on the search's path, and how many of its waits have been followed.
struct Visit {
  Id task;
  std::uint32_t followed = 0;
};

[[noreturn]] void refuse_circle(const JobGraph& job, std::span<const Visit> circle) {
  constexpr std::size_t most_shown = 12;
  constexpr std::array reasons{"comes after", "waits for a frame from",
                               "waits for room on a full link, to be made by",
                               "waits for the return of memory lent to"};
  std::string text = "deadlock: " + job.describe(circle.front().task);
  for (std::size_t i = 0; i < std::min(circle.size(), most_shown); ++i) {
    const JobGraph::Wait& wait = job.waits(circle[i].task)[circle[i].followed - 1];
    text += fmt::format("{} {} {}", i == 0 ? "" : ", which",
                        reasons.at(static_cast<std::size_t>(wait.reason)), job.describe(wait.task));
  }
  if (circle.size() > most_shown) text += fmt::format(", and so on round {} tasks", circle.size());
  job.refuse(text);
}

}  // namespace

std::vector<Id> running_order(const JobGraph& job) {
  enum class State : std::uint8_t { unseen, on_path, done };
  std::vector<State> states(job.size(), State::unseen);
  std::vector<Id> order;
  order.reserve(job.size());
  std::vector<Visit> path;
  const auto enter = [&](Id task) {
    if (states[task] == State::on_path)
      refuse_circle(job, {std::ranges::find(path, task, &Visit::task), path.end()});
    if (states[task] == State::done) return;
    states[task] = State::on_path;
    path.push_back({task});
  };
  for (Id start = 0; start < job.size(); ++start) {
    enter(start);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (const auto waits = job.waits(visit.task); visit.followed < waits.size()) {
        enter(waits[visit.followed++].task);
        continue;
      }
      states[visit.task] = State::done;
      order.push_back(visit.task);
      path.pop_back();
    }
  }
  return order;
}

}  // namespace plait
