// A value is a slice of some rank's input, or the result of a reducing task. Copies pass a value on
// as it is, so a result that many ranks end with is taken apart only once.

#include "interfaces/collective/analysis/contributions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "interfaces/host/text.hpp"

namespace plait {
namespace {

using Id = JobGraph::Id;

struct Value {
  Origin origin{};
  /// If there is one, `origin` means nothing.
  Id reduction = JobGraph::none;

  [[nodiscard]] bool is_input() const { return reduction == JobGraph::none; }
};

class ContributionChecker {
 public:
  ContributionChecker(const JobGraph& job, const Contract& contract, const Writers& writers,
                      const Claim& claim)
      : job_(job), contract_(contract), writers_(writers), claim_(claim), values_(job.size()) {}

  void run(std::span<const Id> order) {
    for (const Id task : order) {
      const bool copies = job_.sources(task).size() == 1;
      if (copies && job_.node(task).completes)
        job_.refuse(job_.describe(task) + " is marked `completes`, but reduces nothing");
      values_[task] = copies ? source_of(task, 0) : Value{.reduction = task};
    }
    for (rank_ = 0; rank_ < job_.ranks(); ++rank_) {
      for (slice_ = 0; slice_ < contract_.slice_count(); ++slice_) {
        if (contract_.has_output(rank_, slice_)) check_output();
      }
    }
  }

 private:
  [[nodiscard]] Value source_of(Id task, std::size_t index) const {
    const Id writer = writers_.of_sources(task)[index];
    if (writer != JobGraph::none) return values_[writer];
    return {.origin = {job_.node(task).rank, job_.sources(task)[index].operand.index}};
  }

  [[noreturn]] void refuse(const std::string& fault) const {
    const Id writer = writers_.outputs[rank_][slice_];
    job_.refuse(fmt::format(
        "output slice {} of rank {}{} {}", slice_, rank_,
        writer == JobGraph::none ? "" : ", last written by " + job_.describe(writer) + ",", fault));
  }

  void check_output() {
    const Id writer = writers_.outputs[rank_][slice_];
    if (writer == JobGraph::none &&
        !(job_.header(rank_).in_place && contract_.has_input(rank_, slice_)))
      refuse("is never written");
    const Value value =
        writer == JobGraph::none ? Value{.origin = {rank_, slice_}} : values_[writer];
    const Origin wanted = contract_.wanted_in(rank_, slice_);
    if (wanted.rank == Contract::every_rank) {
      if (claim_.lossy) return;
      const auto proved = proved_.find(value.reduction);
      if (proved == proved_.end() || proved->second != slice_) check_reduction(value);
    } else if (!value.is_input()) {
      refuse("holds a reduction, made by " + job_.describe(value.reduction));
    } else if (value.origin != wanted) {
      refuse(fmt::format("holds input slice {} of rank {} instead of input slice {} of rank {}",
                         value.origin.slice, value.origin.rank, wanted.slice, wanted.rank));
    }
  }

  void check_reduction(const Value& result) {
    require_each_rank_once(result);
    if (result.is_input()) return;
    const Id last = result.reduction;
    if (!job_.node(last).completes)
      refuse(fmt::format("has its last reduction in {}, which is not marked `completes`",
                         job_.describe(last)));
    if (claim_.rank_order) require_rank_order(last);
    proved_[last] = slice_;
  }

  void require_rank_order(Id pass) const {
    for (int ranks = job_.ranks(); pass != JobGraph::none;) {
      const auto count = static_cast<int>(job_.sources(pass).size());
      const Id earlier = claim_.may_chain ? source_of(pass, 0).reduction : JobGraph::none;
      // An earlier pass stands for the ranks up to this one.
      const int first = earlier == JobGraph::none ? 0 : ranks - count;
      for (int index = earlier == JobGraph::none ? 0 : 1; index < count; ++index) {
        const Value source = source_of(pass, index);
        if (source.is_input() && source.origin.rank == first + index) continue;
        refuse(
            fmt::format("is not reduced in rank order: source {} of {} is not the input of rank {}",
                        index, job_.describe(pass), first + index));
      }
      ranks = first + 1;
      pass = earlier;
    }
  }

  void require_each_rank_once(const Value& result) const {
    std::vector<bool> seen(job_.ranks());
    Id early = JobGraph::none;
    for (std::vector<Value> open{result}; !open.empty();) {
      const Value value = open.back();
      open.pop_back();
      if (!value.is_input()) {
        if (value.reduction != result.reduction && job_.node(value.reduction).completes)
          early = value.reduction;
        for (std::size_t i = 0; i < job_.sources(value.reduction).size(); ++i)
          open.push_back(source_of(value.reduction, i));
        continue;
      }
      const auto [rank, slice] = value.origin;
      if (slice != slice_) refuse(fmt::format("includes input slice {} of rank {}", slice, rank));
      if (seen[rank]) refuse(fmt::format("has the contribution of rank {} twice", rank));
      seen[rank] = true;
    }
    std::vector<int> missing;
    for (int rank = 0; rank < job_.ranks(); ++rank) {
      if (!seen[rank]) missing.push_back(rank);
    }
    if (!missing.empty()) refuse("lacks the contribution of " + describe_ranks(missing));
    if (early != JobGraph::none)
      refuse(fmt::format("is reduced further after {}, which is marked `completes`",
                         job_.describe(early)));
  }

  const JobGraph& job_;
  const Contract& contract_;
  const Writers& writers_;
  Claim claim_;
  std::vector<Value> values_;  // What each task yields.
  std::unordered_map<Id, std::uint32_t>
      proved_;  // Reductions, and the slice that each is right for.
  int rank_ = 0;
  std::uint32_t slice_ = 0;
};

}  // namespace

void check_contributions(const JobGraph& job, const Contract& contract, std::span<const Id> order,
                         const Writers& writers, const Claim& claim) {
  ContributionChecker(job, contract, writers, claim).run(order);
}

}  // namespace plait
