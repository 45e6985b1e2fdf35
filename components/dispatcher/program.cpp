#include "components/dispatcher/program.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

namespace plait {
namespace {

using PlaceIndex = std::map<std::pair<Operand::Kind, std::uint32_t>, const Program::Place*>;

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
    const bool is_slice = kind != Operand::Kind::scratch;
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
    program.receives = program.receives || std::ranges::any_of(task.sources, &Operand::is_link);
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
  // Of two ranks that reduce, each would write the very lines that the other has just read, in this
  // call or the last. That is slower than the one copy which a loan saves.
  const auto reduces = [](const Task& task) { return task.sources.size() > 1; };
  const bool is_pair = std::ranges::any_of(plan.tasks, reduces) && peers_of(plan).size() == 1;
  const std::vector<Loan> loans = loans_of(plan);
  for (std::size_t i = 0; i < loans.size(); ++i) {
    if (is_pair && (plan.in_place || reduces(plan.tasks[i]))) continue;
    program.steps[i].may_lend = loans[i].allowed;
    if (loans[i].next_writer == Loan::no_task) continue;
    for (const Program::Port& port : program.steps[i].destinations) {
      if (port.place == nullptr) program.steps[loans[i].next_writer].lenders.push_back(&port);
    }
  }
}

/// How often the plan reads and writes each place and link.
class Uses {
 public:
  struct Count {
    int reads = 0;
    int writes = 0;
  };

  explicit Uses(const Plan& plan) : plan_(plan) {
    for (const Task& task : plan.tasks) {
      for (const Operand& source : task.sources) ++(*this)[source].reads;
      for (const Operand& destination : task.destinations) ++(*this)[destination].writes;
    }
  }

  Count& operator[](const Operand& operand) { return counts_[place_of(plan_, operand)]; }

  /// Output that is written once, and not read before or after.
  bool is_only_delivered(const Operand& operand) {
    const Count count = (*this)[operand];
    return operand.kind == Operand::Kind::output && count.writes == 1 && count.reads == 0;
  }

 private:
  const Plan& plan_;
  std::unordered_map<std::uint64_t, Count> counts_;
};

void note_streaming(const Plan& plan, Uses& uses, Program& program) {
  // Lines that the plan touches twice are better kept in the cache.
  for (std::size_t i = 0; i < plan.tasks.size(); ++i)
    program.steps[i].may_stream = uses.is_only_delivered(plan.tasks[i].destinations[0]);
}

void note_runs(const Plan& plan, Uses& uses, Program& program) {
  for (std::size_t i = 0; i < plan.tasks.size(); ++i) {
    const Task& task = plan.tasks[i];
    const Program::Step& step = program.steps[i];
    if (task.sources.size() != 1) continue;
    const Operand& source = task.sources[0];
    if (source.is_link()) {
      if (uses[source].reads == 1 && uses.is_only_delivered(task.destinations[0]))
        program.incoming_runs.push_back({step.sources.data(), step.destinations[0].place});
    } else if (step.may_lend && uses[source].writes == 0) {
      for (std::size_t to = 0; to < task.destinations.size(); ++to) {
        if (task.destinations[to].is_link() && uses[task.destinations[to]].writes == 1)
          program.outgoing_runs.push_back({&step.destinations[to], step.home});
      }
    }
  }
}

/// Each slice that the plan reads goes to one of the steps that receive.
void note_prefetches(Program& program) {
  std::vector<const Program::Place*> slices;
  for (const Program::Step& step : program.steps) {
    for (const Program::Port& port : step.sources) {
      if (port.place != nullptr && port.place->kind != Operand::Kind::scratch &&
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
  Uses uses(plan);
  note_streaming(plan, uses, *this);
  note_runs(plan, uses, *this);
  note_prefetches(*this);
}

}  // namespace plait
