// Frames go over every link in the order of the script, which both ends derive alike. That order
// cannot deadlock: the first unfinished frame of all has a free link, and waits only for earlier
// steps.
//
// Forwarding bends the order, since the task that receives a frame then also needs room for a later
// one. It is done only where all frames of the steps in between fit into any link.

#include "components/collective_planner/lowering.hpp"

#include <algorithm>
#include <ranges>
#include <span>
#include <unordered_map>
#include <utility>

#include "interfaces/collective/link.hpp"

namespace plait {
namespace {

using Kind = Operand::Kind;

constexpr std::uint32_t none = UINT32_MAX;

Operand link_to(int peer) { return {Kind::link, static_cast<std::uint32_t>(peer)}; }

/// For each step, how many frames the steps before it put on a link at most.
std::vector<std::uint32_t> count_frames(const Script& script) {
  struct Count {
    std::uint32_t step = none;
    std::uint32_t frames = 0;
  };
  std::unordered_map<int, Count> counts;
  std::vector<std::uint32_t> frames_before{0};
  for (const Action& action : script) {
    if (frames_before.size() == action.step + 1) frames_before.push_back(frames_before.back());
    if (!action.is_outgoing()) continue;
    Count& count = counts[action.peer];
    if (count.step != action.step) count = {.step = action.step};
    frames_before.back() =
        std::max(frames_before.back(), frames_before[action.step] + ++count.frames);
  }
  return frames_before;
}

/// With those that the rank only relays.
std::uint32_t count_slices(const Script& script, const Role& role) {
  std::uint32_t count = role.slice_count;
  for (const Action& action : script) count = std::max(count, action.slice + 1);
  return count;
}

class Lowering {
 public:
  Lowering(const Script& script, const Role& role)
      : role_(role), frames_before_(count_frames(script)), values_(count_slices(script, role)) {
    plan_.tasks.reserve(script.size());
    plan_.parts = role.parts;
    plan_.in_place = role.in_place;
    for (const Action& action : script)
      values_[action.slice].unsent = values_[action.slice].unsent || action.verb == Verb::send;
    for (std::span<const Action> rest = script; !rest.empty();) {
      const Action& first = rest.front();
      const auto end = std::ranges::find_if(rest, [&](const Action& action) {
        return action.step != first.step || action.slice != first.slice ||
               action.verb != first.verb;
      });
      add({rest.begin(), end});
      rest = {end, rest.end()};
    }
    deliver_results();
  }

  Plan take() { return std::move(plan_); }

 private:
  /// What is known of this rank's running value of a slice.
  struct Value {
    Kind lies_in = Kind::input;
    std::uint32_t made_by = none;
    std::uint32_t completed_by = none;
    bool unsent = false;
    std::uint32_t sent_in_step = none;
  };

  [[nodiscard]] bool is_relayed(std::uint32_t slice) const { return slice >= role_.slice_count; }

  [[nodiscard]] bool is_result(std::uint32_t slice) const {
    if (is_relayed(slice)) return false;
    switch (role_.collective) {
      case Collective::reduce_scatter:
      case Collective::scatter:
        return std::cmp_equal(slice / role_.parts, role_.rank);
      case Collective::reduce:
      case Collective::gather:
        return role_.rank == role_.root;
      default:
        return true;
    }
  }

  [[nodiscard]] bool transposes() const { return role_.collective == Collective::all_to_all; }

  /// Where the slice's next value goes. An all-to-all in place must not yet overwrite what it has
  /// to send. Where it relays, a step has many frames on a link, so a receive must not wait for a
  /// send of its own step either.
  [[nodiscard]] Kind home_for(std::uint32_t slice) const {
    const Value& value = values_[slice];
    const bool occupied = transposes() && role_.in_place &&
                          (value.unsent || (role_.relays && value.sent_in_step == step_));
    return is_result(slice) && !occupied ? Kind::output : Kind::scratch;
  }

  [[nodiscard]] Operand extent_of(std::uint32_t slice, bool incoming) const {
    // Only blocks of equal length are relayed, so any of them tells it.
    if (is_relayed(slice)) return {Kind::input, slice % role_.parts};
    const bool gathers =
        role_.collective == Collective::all_gather || role_.collective == Collective::gather;
    return {gathers || (transposes() && incoming) ? Kind::output : Kind::input, slice};
  }

  /// `actions` differ only in their peers.
  void add(std::span<const Action> actions) {
    const Action& first = actions.front();
    Value& value = values_[first.slice];
    step_ = first.step;
    std::vector<Operand> links;
    for (const Action& action : actions) links.push_back(link_to(action.peer));
    if ((first.verb == Verb::contribute || first.verb == Verb::accumulate) &&
        value.completed_by != none) {
      plan_.tasks[std::exchange(value.completed_by, none)].completes = false;
    }
    switch (first.verb) {
      case Verb::copy_in:
        copy_home(first.slice);
        break;
      case Verb::send:
      case Verb::contribute:
        send(first.slice, links);
        break;
      case Verb::receive:
        produce(first.slice, std::move(links));
        break;
      case Verb::accumulate:
        links.insert(
            std::ranges::lower_bound(links, link_to(role_.rank).index, {}, &Operand::index),
            {value.lies_in, first.slice});
        produce(first.slice, std::move(links));
        plan_.tasks.back().completes = first.on_top;
        value.completed_by = value.made_by;
        break;
    }
  }

  void produce(std::uint32_t slice, std::vector<Operand> sources) {
    const Kind home = home_for(slice);
    values_[slice].lies_in = home;
    values_[slice].made_by = plan_.tasks.size();
    plan_.tasks.push_back({.sources = std::move(sources),
                           .destinations = {{home, slice}},
                           .extent = extent_of(slice, true),
                           .step = step_});
  }

  void copy_home(std::uint32_t slice) {
    const Operand from{values_[slice].lies_in, slice};
    if (place_of(plan_, from) == place_of(plan_, {home_for(slice), slice})) return;
    produce(slice, {from});
    values_[slice].made_by = none;  // A copy that was asked for is not folded into a send.
  }

  void send(std::uint32_t slice, const std::vector<Operand>& links) {
    Value& value = values_[slice];
    value.unsent = false;
    value.sent_in_step = step_;
    const bool is_input = transposes() && !is_relayed(slice);
    const std::uint32_t sender = may_forward(value, links) ? value.made_by : plan_.tasks.size();
    if (sender == plan_.tasks.size()) {
      plan_.tasks.push_back({.sources = {{is_input ? Kind::input : value.lies_in, slice}},
                             .destinations = {},
                             .extent = extent_of(slice, false),
                             .step = step_});
    }
    for (const Operand& link : links) {
      plan_.tasks[sender].destinations.push_back(link);
      last_sender_[link.index] = sender;
    }
  }

  [[nodiscard]] bool may_forward(const Value& value, const std::vector<Operand>& links) const {
    if (value.made_by == none || transposes()) return false;
    const std::uint32_t frames =
        frames_before_[step_ + 1] - frames_before_[plan_.tasks[value.made_by].step];
    return frames <= Link::guaranteed_frames &&
           std::ranges::all_of(links, [&](const Operand& link) {
             const auto last = last_sender_.find(link.index);
             return last == last_sender_.end() || last->second < value.made_by;
           });
  }

  void deliver_results() {
    for (std::uint32_t slice = 0; slice < role_.slice_count; ++slice) {
      values_[slice].unsent = false;
      values_[slice].sent_in_step = none;
      if (is_result(slice)) copy_home(slice);
    }
  }

  Role role_;
  std::vector<std::uint32_t> frames_before_;
  std::vector<Value> values_;
  std::unordered_map<std::uint32_t, std::uint32_t> last_sender_;
  std::uint32_t step_ = 0;
  Plan plan_;
};

/// A value that was forwarded as it was made often needs no place of its own.
void drop_dead_writes(Plan& plan, std::size_t places) {
  enum class Next : std::uint8_t { nothing, read, write };
  std::vector<Next> next_use(places, Next::nothing);
  for (Task& task : std::views::reverse(plan.tasks)) {
    if (const Operand written = task.destinations.front(); !written.is_link()) {
      const Next next = std::exchange(next_use[place_of(plan, written)], Next::write);
      const bool needed =
          next == Next::read || (next == Next::nothing && written.kind == Kind::output);
      if (!needed && task.destinations.size() > 1)
        task.destinations.erase(task.destinations.begin());
    }
    for (const Operand& source : task.sources) {
      if (!source.is_link()) next_use[place_of(plan, source)] = Next::read;
    }
  }
}

void number_slots(Plan& plan) {
  std::unordered_map<std::uint32_t, std::uint32_t> slots;
  for (Task& task : plan.tasks) {
    for (auto* operands : {&task.sources, &task.destinations}) {
      for (Operand& operand : *operands) {
        if (operand.kind == Kind::scratch)
          operand.index = slots.try_emplace(operand.index, slots.size()).first->second;
      }
    }
  }
  plan.scratch_slots = slots.size();
}

/// A read comes after the last write, and a write after the last write and all reads since.
void order_accesses(Plan& plan, std::size_t place_count) {
  struct Accesses {
    std::uint32_t writer = none;
    std::vector<std::uint32_t> readers;
  };
  std::vector<Accesses> places(place_count);
  for (std::uint32_t index = 0; index < plan.tasks.size(); ++index) {
    Task& task = plan.tasks[index];
    const auto wait_for = [&](std::uint32_t other) {
      if (other != none && other != index && std::ranges::count(task.after, other) == 0)
        task.after.push_back(other);
    };
    for (const Operand& source : task.sources) {
      if (source.is_link()) continue;
      Accesses& accesses = places[place_of(plan, source)];
      wait_for(accesses.writer);
      accesses.readers.push_back(index);
    }
    for (const Operand& destination : task.destinations) {
      if (destination.is_link()) continue;
      Accesses& accesses = places[place_of(plan, destination)];
      wait_for(std::exchange(accesses.writer, index));
      for (const std::uint32_t reader : std::exchange(accesses.readers, {})) wait_for(reader);
    }
  }
}

}  // namespace

Plan lower(const Script& script, const Role& role) {
  Plan plan = Lowering(script, role).take();
  // Above `place_of` for all operands, while scratch slots are still numbered like slices.
  const std::size_t places = place_of(plan, {Kind::link, count_slices(script, role)});
  drop_dead_writes(plan, places);
  number_slots(plan);
  order_accesses(plan, places);
  return plan;
}

}  // namespace plait
