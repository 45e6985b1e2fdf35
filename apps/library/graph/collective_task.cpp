#include "apps/library/graph/collective_task.hpp"

#include <fmt/format.h>

#include <numeric>

#include "apps/library/arguments.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/require.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

/// In the order of `CollectiveNode::Kind`.
constexpr std::array collectives{Collective::all_reduce,     Collective::reduce,
                                 Collective::broadcast,      Collective::all_gather,
                                 Collective::reduce_scatter, Collective::all_to_all,
                                 Collective::all_to_all_v,   Collective::all_to_all_vc};

/// Of one step's copy, which keeps steps short.
constexpr std::size_t most_copied_bytes = std::size_t{1} << 20U;

}  // namespace

CollectiveTask::CollectiveTask(const ir::Graph& graph, std::span<const ir::Operation> nodes,
                               detail::CommunicatorState& communicator)
    : node_(nodes[0].collective),
      communicator_(communicator.watch()),
      member_(communicator.shared_member()),
      timeout_(communicator.settings().timeout),
      type_(graph.type_of(nodes[0].output())),
      info_{.collective = std::string(node_->kind_name()),
            .group = node_->group,
            .stream = node_->stream} {
  const auto operand_of = [](const ir::Operation& node) {
    return node.inputs.empty() ? node.output() : node.inputs[0];
  };
  std::vector<std::size_t> counts{
      static_cast<std::size_t>(node_->kind == Kind::broadcast ? node_->rank : 0)};
  for (const ir::Operation& node : nodes) {
    info_.nodes.push_back(node_name(node));
    most_count_ += counts.emplace_back(ir::volume_of(graph.tensors[operand_of(node)].shape));
  }
  if (nodes.size() > 1) bucket_digest_ = digest_of_counts(counts);
  info_.bytes = most_count_ * size_of(type_);
  const ir::TensorId operand = operand_of(nodes[0]);
  const std::int32_t slot = graph.storage_of(operand).slot;
  in_place_ = slot >= 0 && slot == graph.storage_of(nodes[0].output()).slot;
  const Shape& shape = graph.tensors[operand].shape;
  try {
    check_against(communicator, shape);
  } catch (const Error& error) {
    ir::refuse(fmt::format("the node \"{}\": {}", info_.nodes[0], error.what()));
  }
  const auto lay_out = [&](const std::vector<std::int64_t>& rows, Side& side) {
    for (const std::int64_t some : rows)
      side.counts.push_back(some * ir::volume_of(std::span(shape).subspan(1)));
    std::exclusive_scan(side.counts.begin(), side.counts.end(), std::back_inserter(side.offsets),
                        std::size_t{0});
  };
  if (node_->kind != Kind::all_to_all_v && node_->kind != Kind::all_to_all_vc) return;
  lay_out(rows_sent(*node_), sent_);
  lay_out(rows_received(*node_), received_);
}

void CollectiveTask::check_against(const detail::CommunicatorState& communicator,
                                   const Shape& shape) const {
  using ir::require;
  const int size = communicator.size();
  const int rank = communicator.rank();
  require(node_->ranks == 0 || node_->ranks == size,
          "it is for {} ranks, but the group \"{}\" has {}", node_->ranks, node_->group, size);
  require(node_->rank < size, "it names rank {}, but the group \"{}\" has ranks 0 to {}",
          node_->rank, node_->group, size - 1);
  if (node_->kind == Kind::all_to_all) {
    require(shape[0] % size == 0,
            "{} rows do not divide among {} ranks; all_to_all_v takes uneven blocks", shape[0],
            size);
  }
  if (node_->kind == Kind::all_to_all_vc)
    require(node_->rank == rank, "it is for rank {}, but this is rank {}", node_->rank, rank);
  if (node_->kind == Kind::all_to_all_v) {
    require(node_->send_rows[rank] == node_->receive_rows[rank],
            "the rank sends itself {} rows, but expects {}", node_->send_rows[rank],
            node_->receive_rows[rank]);
  }
}

detail::CommunicatorState& CollectiveTask::communicator() const {
  const auto state = communicator_.lock();
  if (!state) ir::refuse(fmt::format("the graph's group \"{}\" has been destroyed", node_->group));
  return *state;
}

CallKind CollectiveTask::kind_for(std::size_t input_count, bool in_place) const {
  const Collective collective = collectives[static_cast<std::size_t>(node_->kind)];
  const std::size_t blocks = collective == Collective::all_gather ? member_->group->size() : 1;
  const bool is_root = node_->rank == member_->group->rank();
  return {.collective = collective,
          .type = type_,
          .op = reduces(collective) ? node_->reduction : Op::sum,
          .root = has_root(collective) ? node_->rank : 0,
          .in_place = collective == Collective::broadcast ||
                      (in_place && (collective != Collective::reduce || is_root)),
          .bytes = sent_.counts.empty() ? blocks * input_count * size_of(type_) : 0};
}

Call CollectiveTask::call_for(const CallKind& kind, ConstBuffer input, Buffer output) const {
  if (kind.collective == Collective::broadcast) input = output;
  const std::size_t block = kind.collective == Collective::all_to_all
                                ? input.count / member_->group->size()
                                : std::min(input.count, output.count);
  const auto layout = [&](ConstBuffer buffer, const Side& side, Collective with_one_block) {
    if (!side.counts.empty()) {
      return BlockLayout{
          .base = base_of(buffer), .counts = side.counts.data(), .offsets = side.offsets.data()};
    }
    const bool has_blocks = has_rank_blocks(kind.collective) && kind.collective != with_one_block;
    return BlockLayout{.base = base_of(buffer), .count = block, .stride = has_blocks ? block : 0};
  };
  return {
      layout(input, sent_, Collective::all_gather),
      layout(output, received_, Collective::reduce_scatter),
      {.count = sent_.counts.empty() ? block : 0,
       .form = bucket_digest_ ? Signature::bucket_form_of(kind.collective, type_, *bucket_digest_)
                              : Signature::form_of(kind.collective, type_, kind.op, kind.root)}};
}

void CollectiveTask::load() {
  if (node_->is_transfer()) return;
  communicator().refresh(kind_for(most_count_, in_place_), plan_);
  info_.workspace_bytes = plan_.scratch_bytes;
}

void CollectiveTask::start(ConstBuffer input, Buffer output) {
  try {
    detail::CommunicatorState& state = communicator();
    if (node_->is_transfer()) {
      const bool sends = node_->kind == Kind::send;
      transfer_[0] = {.sends = sends,
                      .peer = node_->rank,
                      .tag = node_->tag,
                      .buffer = sends ? Buffer(base_of(input), input.count, type_) : output,
                      .received = sends ? nullptr : &matched_};
      run_.emplace<TransferRun>(*member_, transfer_, timeout_);
    } else {
      const bool in_place = input.count == 0 ? in_place_ : input.data == output.data;
      const CallKind kind = kind_for(input.count, in_place);
      const bool is_root = node_->rank == state.rank();
      const bool keeps_own = node_->kind == (is_root ? Kind::broadcast : Kind::reduce);
      own_input_ = {base_of(input), keeps_own && !in_place ? input.count * size_of(type_) : 0};
      own_output_ = base_of(output);
      call_ = call_for(kind, input, output);
      state.refresh(kind, plan_);
      state.give_number(call_);
      run_.emplace<CollectiveRun>(*member_, *plan_.executable, call_, timeout_);
    }
    member_->callers.fetch_add(1);
  } catch (...) {
    fail();
  }
}

Progress CollectiveTask::step() {
  if (!own_input_.empty()) {
    const std::size_t bytes = std::min(own_input_.size(), most_copied_bytes);
    own_output_ = std::copy_n(own_input_.data(), bytes, own_output_);
    own_input_ = own_input_.subspan(bytes);
    return Progress::advanced;
  }
  try {
    const Progress progress = step_call();
    if (progress == Progress::done) end();
    return progress;
  } catch (...) {
    fail();
  }
}

Progress CollectiveTask::step_call() {
  if (auto* collective = std::get_if<CollectiveRun>(&run_)) {
    const Progress progress = collective->step();
    if (progress == Progress::done) collective->pass_turn();
    return progress;
  }
  const Progress progress = std::get<TransferRun>(run_).step();
  if (progress == Progress::done && node_->kind == Kind::receive &&
      matched_.count != transfer_[0].buffer.count) {
    member_->fail({ErrorKind::mismatch,
                   fmt::format("on group \"{}\", rank {} sent {} elements with tag {}, but the "
                               "graph of rank {} receives {}",
                               member_->group->name(), node_->rank, matched_.count, node_->tag,
                               member_->group->rank(), transfer_[0].buffer.count)});
    throw member_->failure();
  }
  return progress;
}

TimePoint CollectiveTask::prepare_to_sleep(TimePoint now) {
  try {
    auto* collective = std::get_if<CollectiveRun>(&run_);
    return collective != nullptr ? collective->prepare_to_sleep(now)
                                 : std::get<TransferRun>(run_).prepare_to_sleep(now);
  } catch (...) {
    fail();
  }
}

void CollectiveTask::abandon(const Error& cause) noexcept {
  member_->fail({ErrorKind::aborted,
                 fmt::format("on group \"{}\", the graph of rank {} failed: {}",
                             member_->group->name(), member_->group->rank(), cause.what())});
  if (std::holds_alternative<CollectiveRun>(run_)) std::get<CollectiveRun>(run_).cancel();
  if (std::holds_alternative<TransferRun>(run_)) member_->messenger->cancel();
  end();
}

void CollectiveTask::end() {
  own_input_ = {};
  if (std::holds_alternative<std::monostate>(run_)) return;
  run_ = std::monostate();
  member_->callers.fetch_sub(1);
}

void CollectiveTask::fail() {
  end();
  const Error cause = current_error();
  throw Error(cause.kind(), fmt::format("the node \"{}\": {}", info_.nodes[0], cause.what()));
}

}  // namespace plait
