#pragma once

#include <optional>
#include <span>
#include <variant>

#include "apps/library/communicator_state.hpp"
#include "interfaces/graph/executable.hpp"
#include "interfaces/graph/graph.hpp"

namespace plait {

/// A collective node, or a bucket of them, on its communicator. Each run of it is a blocking call
/// that the graph's driver takes in steps, so it has the numbers, checks and errors of any other.
class CollectiveTask final : public GraphTask {
 public:
  /// Refuses a node that does not fit the communicator.
  CollectiveTask(const ir::Graph& graph, std::span<const ir::Operation> nodes,
                 detail::CommunicatorState& communicator);

  /// Gets the plan for the largest batch, so that a run need not. It waits for no peer.
  void load();
  /// Lets go of the plan, if there is one. A later run loads it again.
  void unload() noexcept { plan_ = {}; }

  [[nodiscard]] const TaskInfo& info() const { return info_; }
  /// Throws if the communicator is gone.
  [[nodiscard]] detail::CommunicatorState& communicator() const;

  void start(ConstBuffer input, Buffer output) override;
  Progress step() override;
  TimePoint prepare_to_sleep(TimePoint now) override;
  void abandon(const Error& cause) noexcept override;

 private:
  using Kind = ir::CollectiveNode::Kind;

  /// The blocks of one side of an uneven all-to-all.
  struct Side {
    std::vector<std::size_t> counts;
    std::vector<std::size_t> offsets;
  };

  void check_against(const detail::CommunicatorState& communicator, const Shape& shape) const;
  [[nodiscard]] CallKind kind_for(std::size_t input_count, bool in_place) const;
  [[nodiscard]] Call call_for(const CallKind& kind, ConstBuffer input, Buffer output) const;
  Progress step_call();
  void end();
  /// Inside a `catch`.
  [[noreturn]] void fail();

  std::shared_ptr<const ir::CollectiveNode> node_;
  std::weak_ptr<detail::CommunicatorState> communicator_;
  std::shared_ptr<Member> member_;
  Milliseconds timeout_;
  DataType type_;
  std::size_t most_count_ = 0;
  std::optional<std::uint32_t> bucket_digest_;
  bool in_place_ = false;
  Side sent_;
  Side received_;
  TaskInfo info_;
  ExecutableCache::Entry plan_;

  // The run under way.
  std::variant<std::monostate, CollectiveRun, TransferRun> run_;
  Call call_;
  std::array<Transfer, 1> transfer_;
  Received matched_;
  /// What is left to copy, where the result is this rank's own input.
  std::span<const std::byte> own_input_;
  std::byte* own_output_ = nullptr;
};

}  // namespace plait
