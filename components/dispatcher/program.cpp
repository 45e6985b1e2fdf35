#include "components/dispatcher/program.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

namespace plait {
namespace {

using Kind = Operand::Kind;
using PlaceIndex = std::map<std::pair<Kind, std::uint32_t>, const Program::Place*>;

PlaceIndex lay_out_places(const Plan& plan, Program& program) {
  PlaceIndex index;
  for (const Task& task : plan.tasks) {
    index[{task.extent.kind, task.extent.index}];
    for (const auto* operands : {&task.sources, &task.destinations}) {
      for (const Operand& operand : *operands) {
        if (!operand.is_link()) index[{operand.kind, operand.index}];
      }
    }
  }
  program.places.reserve(index.size());
  for (auto& [operand, place] : index) {
    const auto [kind, number] = operand;
    const bool is_slice = kind != Kind::scratch;
    program.slice_count += is_slice ? 1 : 0;
    place = &program.places.emplace_back(
        Program::Place{.advances = is_slice ? ~std::uintptr_t{0} : 0,
                       .kind = kind,
                       .block = is_slice ? number / plan.parts : number,
                       .part = is_slice ? number % plan.parts : 0});
  }
  return index;
}

void lay_out_ports(const Plan& plan, const PlaceIndex& places, Program& program) {
  const auto place = [&](const Operand& operand) {
    return places.at({operand.kind, operand.index});
  };
  const auto add = [&](const std::vector<Operand>& operands) {
    for (const Operand& operand : operands) {
      program.ports.push_back(operand.is_link()
                                  ? Program::Port{.peer = static_cast<int>(operand.index)}
                                  : Program::Port{.place = place(operand)});
    }
    program.widest_step = std::max(program.widest_step, operands.size());
    return std::span(program.ports).last(operands.size());
  };
  std::size_t port_count = 0;
  for (const Task& task : plan.tasks) port_count += task.sources.size() + task.destinations.size();
  program.ports.reserve(port_count);
  for (std::size_t i = 0; i < plan.tasks.size(); ++i) {
    const Task& task = plan.tasks[i];
    Program::Step& step = program.steps[i];
    step.sources = add(task.sources);
    step.destinations = add(task.destinations);
    step.extent = place(task.extent);
    step.completes = task.completes;
    if (const Operand* home = home_of(task)) step.home = place(*home);
  }
}

void connect_steps(const Plan& plan, Program& program) {
  const std::vector<std::vector<std::uint32_t>> before = predecessors_of(plan);
  std::vector<std::vector<Program::Step*>> after(plan.tasks.size());
  for (std::size_t i = 0; i < before.size(); ++i) {
    Program::Step& step = program.steps[i];
    step.waiting_for = step.predecessors = before[i].size();
    if (before[i].empty()) program.roots.push_back(&step);
    for (const std::uint32_t earlier : before[i]) after[earlier].push_back(&step);
  }
  for (const auto& some : after)
    program.successors.insert(program.successors.end(), some.begin(), some.end());
  std::span<Program::Step* const> rest = program.successors;
  for (std::size_t i = 0; i < after.size(); ++i) {
    program.steps[i].successors = rest.first(after[i].size());
    rest = rest.subspan(after[i].size());
  }
}

void note_loans(const Plan& plan, Program& program) {
  // Two ranks that reduce in place would overwrite every line that the other has just read. That is
  // slower than the one copy which a loan saves.
  const auto reduces = [](const Task& task) { return task.sources.size() > 1; };
  if (plan.in_place && std::ranges::any_of(plan.tasks, reduces) && peers_of(plan).size() == 1)
    return;
  const std::vector<Loan> loans = loans_of(plan);
  for (std::size_t i = 0; i < loans.size(); ++i) {
    program.steps[i].may_lend = loans[i].allowed;
    if (loans[i].next_writer == Loan::no_task) continue;
    for (const Program::Port& port : program.steps[i].destinations) {
      if (port.place == nullptr) program.steps[loans[i].next_writer].lenders.push_back(&port);
    }
  }
}

void note_streaming(const Plan& plan, Program& program) {
  if (plan.in_place) return;  // Then the lines have just been read, and are in the cache anyway.
  std::unordered_set<std::uint64_t> touched_later;
  for (std::size_t i = plan.tasks.size(); i-- > 0;) {
    const Task& task = plan.tasks[i];
    const Operand first = task.destinations[0];
    program.steps[i].may_stream =
        first.kind == Kind::output && !touched_later.contains(place_of(plan, first));
    for (const auto* operands : {&task.sources, &task.destinations}) {
      for (const Operand& operand : *operands) touched_later.insert(place_of(plan, operand));
    }
  }
}

/// Each slice that the plan reads goes to one of the steps that receive.
void note_prefetches(Program& program) {
  std::vector<const Program::Place*> slices;
  for (const Program::Step& step : program.steps) {
    for (const Program::Port& port : step.sources) {
      if (port.place != nullptr && port.place->kind != Kind::scratch &&
          std::ranges::count(slices, port.place) == 0) {
        slices.push_back(port.place);
      }
    }
  }
  auto slice = slices.begin();
  for (Program::Step& step : program.steps) {
    if (slice != slices.end() &&
        std::ranges::count(step.sources, nullptr, &Program::Port::place) > 0)
      step.ahead = *slice++;
  }
}

}  // namespace

Program::Program(const Plan& plan) : steps(plan.tasks.size()) {
  lay_out_ports(plan, lay_out_places(plan, *this), *this);
  connect_steps(plan, *this);
  note_loans(plan, *this);
  note_streaming(plan, *this);
  note_prefetches(*this);
}

}  // namespace plait
