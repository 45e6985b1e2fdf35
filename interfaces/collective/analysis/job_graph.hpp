#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "interfaces/collective/plan.hpp"
#include "interfaces/collective/vocabulary.hpp"

namespace plait {

/// Makes a rank's plan. Plans are asked for one at a time, since those of a large job do not fit
/// into memory together.
using PlanSource = std::function<Plan(int rank)>;

/// The tasks of all ranks in one call, and all that the executor makes each wait for.
///
/// A link's sends run in the plan's order, and so do its receives. So which frame a task gets does
/// not depend on timing, and one graph describes every possible run.
class JobGraph {
 public:
  /// Numbers the tasks of all ranks, rank by rank.
  using Id = std::uint32_t;
  static constexpr Id none = UINT32_MAX;

  struct Port {
    Operand operand;
    /// For a link, the task at the frame's other end.
    Id partner = none;
  };

  struct Wait {
    enum class Reason : std::uint8_t {
      order,  ///< `task` is one of `predecessors_of`.
      frame,  ///< `task` sends a frame that this one receives.
      room,   ///< `task` takes the frame that frees a slot on a link with the least buffering.
      loan,   ///< `task` may be reading the memory that this one writes.
    };

    Id task;
    Reason reason;
  };

  struct Node {
    int rank;
    std::uint32_t step;
    Operand extent;
    bool completes;
    std::uint32_t first_source;
    std::uint32_t first_destination;
  };

  /// Throws if the job has more ranks than can be followed.
  static void check_ranks(int ranks);

  /// Throws if a plan is malformed, if the plans are cut differently, or if a frame lacks its
  /// sender or its receiver. Refuses a job that is too large after a few plans.
  JobGraph(Collective collective, int ranks, const PlanSource& plan_of);

  [[nodiscard]] Collective collective() const { return collective_; }
  [[nodiscard]] int ranks() const { return static_cast<int>(headers_.size()); }
  [[nodiscard]] std::uint32_t blocks() const { return blocks_; }
  /// The rank's plan, without its tasks.
  [[nodiscard]] const Plan& header(int rank) const { return headers_[rank]; }

  [[nodiscard]] Id size() const { return static_cast<Id>(nodes_.size()); }
  /// `rank` may be one beyond the last.
  [[nodiscard]] Id first_task(int rank) const { return first_tasks_[rank]; }
  [[nodiscard]] const Node& node(Id task) const { return nodes_[task]; }
  [[nodiscard]] std::span<const Port> sources(Id task) const;
  [[nodiscard]] std::span<const Port> destinations(Id task) const;
  [[nodiscard]] std::span<const Wait> waits(Id task) const;

  /// As in `rank 2, task 7 (step 1)`.
  [[nodiscard]] std::string describe(Id task) const;
  /// Throws an error that names the algorithm and the collective.
  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  void add(Plan plan);
  void match_frames();
  void find_waits_between_ranks();

  Collective collective_;
  std::uint32_t blocks_;
  std::vector<Plan> headers_;
  std::vector<Id> first_tasks_{0};
  std::vector<Node> nodes_;
  std::vector<Port> ports_;
  std::vector<Wait> waits_;
  std::vector<std::uint32_t> first_waits_{0};
};

}  // namespace plait
