#include "components/dispatcher/shortcut.hpp"

#include <algorithm>
#include <set>

#include "interfaces/collective/limits.hpp"

namespace plait {
namespace {

using ProgramPort = Program::Port;

bool has_link(std::span<const ProgramPort> ports) {
  return std::ranges::count(ports, nullptr, &ProgramPort::place) > 0;
}

/// In the order in which a shortcut runs them.
enum class StepRole : std::uint8_t { sends, stays, receives };

StepRole role_of(const Program::Step& step) {
  if (has_link(step.sources)) return StepRole::receives;
  return has_link(step.destinations) ? StepRole::sends : StepRole::stays;
}

/// Whether the step makes one block, or else copies one to peers and at most one block.
bool is_simple(const Program::Step& step) {
  if (role_of(step) != StepRole::sends)
    return step.destinations.size() == 1 && !has_link(step.destinations);
  return step.sources.size() == 1 &&
         std::ranges::count(step.destinations, nullptr, &ProgramPort::link) <= 1;
}

bool has_shortcut(const Program& program) {
  std::set<const Link*> sent_to;
  std::set<const Link*> heard;
  const auto are_new = [](std::span<const ProgramPort> ports, std::set<const Link*>& used) {
    return std::ranges::all_of(ports, [&](const ProgramPort& port) {
      return port.link == nullptr || (port.link->has_notes() && used.insert(port.link).second);
    });
  };
  return program.slice_count == program.places.size() &&
         std::ranges::all_of(program.steps, [&](const Program::Step& step) {
           const auto comes_later = [&](const Program::Step* next) {
             return role_of(*next) > role_of(step);
           };
           return is_simple(step) && are_new(step.sources, heard) &&
                  are_new(step.destinations, sent_to) &&
                  std::ranges::all_of(step.successors, comes_later);
         });
}

}  // namespace

std::optional<Shortcut> Shortcut::of(PlanWalk& walk, MoveKernel kernel) {
  if (walk.parts() != 1 || !walk.has_bare_links() || !has_shortcut(walk.program()))
    return std::nullopt;
  Shortcut made;
  made.move_ = kernel;
  made.element_shift_ = walk.element_shift();
  made.most_elements_ = std::min(walk.segment_bytes(), least_run_bytes - 1) >> made.element_shift_;
  made.addresses_.resize(walk.program().widest_step);
  const auto block_of = [](const ProgramPort& port) {
    if (port.place == nullptr) return Block();
    return Block{port.place->kind == Operand::Kind::input ? &Call::input : &Call::output,
                 port.place->block};
  };
  for (const StepRole role : {StepRole::sends, StepRole::stays, StepRole::receives}) {
    for (Program::Step& step : walk.steps()) {
      if (role_of(step) != role) continue;
      Part part{.sources = {},
                .destination = {},
                .divisor = walk.move_of(step).divisor,
                .first_step = made.receiving_steps_.size()};
      for (const ProgramPort& port : step.sources)
        part.sources.push_back({port.link, block_of(port), port.peer});
      for (const ProgramPort& port : step.destinations) {
        if (port.link != nullptr) {
          made.sends_.push_back({port.link, block_of(step.sources[0]), step.may_lend});
        } else {
          part.destination = block_of(port);
          made.parts_.push_back(part);
        }
      }
      if (role == StepRole::receives) made.receiving_steps_.push_back(&step);
    }
  }
  made.is_two_way_ = !made.sends_.empty() && !made.receiving_steps_.empty();
  return made;
}

}  // namespace plait
