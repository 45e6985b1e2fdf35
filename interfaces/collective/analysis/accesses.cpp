#include "interfaces/collective/analysis/accesses.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace plait {
namespace {

using Id = JobGraph::Id;
using Kind = Operand::Kind;
using Reason = JobGraph::Wait::Reason;

class AccessChecker {
 public:
  AccessChecker(const JobGraph& job, const Contract& contract, std::span<const Id> order)
      : job_(job), contract_(contract), positions_(order.size()) {
    for (Id position = 0; position < order.size(); ++position)
      positions_[order[position]] = position;
  }

  Writers run() {
    for (rank_ = 0; rank_ < job_.ranks(); ++rank_) {
      const Plan& plan = job_.header(rank_);
      const std::uint32_t most = std::max(contract_.slice_count(), plan.scratch_slots);
      places_.assign(place_of(plan, {Kind::link, most}), {});
      for (task_ = job_.first_task(rank_); task_ < job_.first_task(rank_ + 1); ++task_) {
        for (const JobGraph::Port& port : job_.sources(task_))
          writers_.sources.push_back(port.operand.is_link() ? receive(port) : read(port.operand));
        writers_.first_source.push_back(writers_.sources.size());
        for (const JobGraph::Port& port : job_.destinations(task_)) {
          if (!port.operand.is_link()) write(port.operand);
        }
      }
      std::vector<Id>& outputs = writers_.outputs.emplace_back();
      for (std::uint32_t slice = 0; slice < contract_.slice_count(); ++slice)
        outputs.push_back(place({Kind::output, slice}).writer);
    }
    return std::move(writers_);
  }

 private:
  struct Place {
    Id writer = JobGraph::none;
    std::vector<Id> readers;  // Since then.
  };

  Place& place(Operand operand) { return places_[place_of(job_.header(rank_), operand)]; }

  [[noreturn]] void refuse(std::string_view verb, Operand operand, std::string_view fault) const {
    job_.refuse(fmt::format("{} {} {}, {}", job_.describe(task_), verb, describe(operand), fault));
  }

  [[nodiscard]] std::uint64_t length_of(Id task) const {
    return contract_.length_of(job_.node(task).rank, job_.node(task).extent);
  }

  void require_same_length(Operand source, Id maker) const {
    if (length_of(maker) == length_of(task_)) return;
    refuse("reads", source,
           fmt::format("expecting the length of {}, but {} gave it the length of {}",
                       describe(job_.node(task_).extent), job_.describe(maker),
                       describe(job_.node(maker).extent)));
  }

  void require_own_slice(std::string_view verb, Operand operand) const {
    if (operand.kind == Kind::scratch) return;
    const bool exists = operand.kind == Kind::input ? contract_.has_input(rank_, operand.index)
                                                    : contract_.has_output(rank_, operand.index);
    if (!exists) refuse(verb, operand, "which this rank does not have");
    if (contract_.length_of(rank_, operand) != length_of(task_))
      refuse(verb, operand, "but has the length of " + describe(job_.node(task_).extent));
  }

  [[nodiscard]] Id receive(const JobGraph::Port& port) const {
    require_same_length(port.operand, port.partner);
    return port.partner;
  }

  Id read(Operand source) {
    require_own_slice("reads", source);
    Place& memory = place(source);
    if (memory.writer != JobGraph::none) {
      require_after(memory.writer, "reads", source, "writes");
      if (source.kind == Kind::scratch) require_same_length(source, memory.writer);
    } else if (source.kind == Kind::scratch || !contract_.has_input(rank_, source.index) ||
               (source.kind == Kind::output && !job_.header(rank_).in_place)) {
      refuse("reads", source, "which no earlier task writes");
    }
    memory.readers.push_back(task_);
    return memory.writer;
  }

  void write(Operand destination) {
    require_own_slice("writes", destination);
    Place& memory = place(destination);
    if (memory.writer != JobGraph::none)
      require_after(memory.writer, "writes", destination, "writes");
    for (const Id reader : memory.readers) require_after(reader, "writes", destination, "reads");
    memory.readers.clear();
    memory.writer = task_;
  }

  void require_after(Id other, std::string_view verb, Operand operand,
                     std::string_view others_verb) const {
    if (other == task_ || surely_follows(other)) return;
    refuse(verb, operand,
           fmt::format("in a race with {}, which {} it", job_.describe(other), others_verb));
  }

  /// Waits for room and for loans do not count: a link may buffer more, and need not borrow.
  [[nodiscard]] bool surely_follows(Id earlier) const {
    const auto is_sure = [](const JobGraph::Wait& wait) {
      return wait.reason == Reason::order || wait.reason == Reason::frame;
    };
    for (const JobGraph::Wait& wait : job_.waits(task_)) {
      if (wait.task == earlier && is_sure(wait)) return true;
    }
    std::unordered_set<Id> seen;
    for (std::vector<Id> open{task_}; !open.empty();) {
      const Id task = open.back();
      open.pop_back();
      for (const JobGraph::Wait& wait : job_.waits(task)) {
        if (!is_sure(wait) || positions_[wait.task] < positions_[earlier]) continue;
        if (wait.task == earlier) return true;
        if (seen.insert(wait.task).second) open.push_back(wait.task);
      }
    }
    return false;
  }

  const JobGraph& job_;
  const Contract& contract_;
  std::vector<Id> positions_;  // In the running order.
  int rank_ = 0;
  Id task_ = 0;
  std::vector<Place> places_;
  Writers writers_;
};

}  // namespace

Writers check_accesses(const JobGraph& job, const Contract& contract, std::span<const Id> order) {
  return AccessChecker(job, contract, order).run();
}

}  // namespace plait
