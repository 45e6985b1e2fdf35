#include "components/dispatcher/graph/collective_task.hpp"

#include <fmt/format.h>

#include <atomic>
#include <numeric>

#include "interfaces/collective/preparing.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/require.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

/// In the order of `CollectiveNode::Kind`.
constexpr std::array node_collectives{Collective::all_reduce,     Collective::reduce,
                                      Collective::broadcast,      Collective::all_gather,
                                      Collective::reduce_scatter, Collective::all_to_all,
                                      Collective::all_to_all_v,   Collective::all_to_all_vc};

}  // namespace

class CollectiveTask::Run final : public TaskRun {
 public:
  explicit Run(const CollectiveTask& task)
      : task_(task),
        node_(*task.node_),
        group_(*task.group_.group),
        call_(task.group_.order->make_stepped_call(task.group_.timeout)) {}

  void submit(std::size_t input_count, std::size_t output_count, bool in_place, DeviceId device,
              bool on_stream) override {
    is_waiting_for_plan_ = false;
    if (node_.is_transfer()) {
      if (!call_->submit_transfer()) task_.refuse_destroyed();
      return;
    }
    const auto sized = [&](std::size_t count) {
      return ConstBuffer(nullptr, count, task_.type_, ForeignType::none, device);
    };
    marshalled_ = task_.marshalled(sized(input_count), sized(output_count), in_place);
    find_plan();  // First, since that may run out of memory.
    if (!call_->submit(marshalled_.call.signature, on_stream)) task_.refuse_destroyed();
  }

  void set_other_operands(const OtherOperands& others) override { others_ = others; }

  void start(ConstBuffer input, Buffer output) override {
    if (node_.is_transfer()) {
      const bool sends = node_.kind == Kind::send;
      expected_count_ = output.count;
      call_->start({.sends = sends,
                    .peer = node_.rank,
                    .tag = node_.tag,
                    .buffer = sends ? Buffer(base_of(input), input.count, task_.type_,
                                             ForeignType::none, input.device)
                                    : output,
                    .received = sends ? nullptr : &matched_});
      return;
    }
    if (task_.experts_) experts_ = task_.experts_->call_with(input, output, others_);
    marshalled_.call = task_.marshalled(input, output, marshalled_.kind.in_place).call;
    is_waiting_for_plan_ = true;
  }

  void follow(Pace& pace) override { pace_ = &pace; }

  Progress step() override {
    try {
      if (is_waiting_for_plan_) start_if_planned();
      const Progress progress = call_->step();
      if (progress == Progress::done && node_.kind == Kind::receive) check_received();
      return progress;
    } catch (...) {
      throw named(current_error());
    }
  }

  TimePoint prepare_to_sleep(TimePoint now) override {
    if (pace_ != nullptr && pace_->is_held) return never;  // It waits for no peer.
    try {
      return call_->prepare_to_sleep(now);
    } catch (...) {
      throw named(current_error());
    }
  }

  void abandon(const Error& cause) noexcept override {
    call_->abandon(
        {ErrorKind::aborted, fmt::format("on group \"{}\", the graph of rank {} failed: {}",
                                         group_.name(), group_.rank(), cause.what())});
  }

 private:
  /// Where a plan that it has asked for turns up.
  struct PlanArrival {
    GroupPlans::Entry plan;
    SharedError error;
    std::atomic<bool> has_come = false;
  };

  /// Only a size that neither the last two calls had nor the graph takes the cache's lock.
  void find_plan() {
    const CallKind& kind = marshalled_.kind;
    const auto serves = [&](const GroupPlans::Entry& plan) {
      return plan.executable && plan.serves(kind.key(), kind.bytes);
    };
    arrival_.reset();
    if (serves(plan_)) return;
    // A loop goes back and forth between its full pieces and its last.
    std::swap(plan_, plan_before_);
    if (serves(plan_)) return;
    if (serves(task_.loaded_)) {
      plan_ = task_.loaded_;
    } else if (!task_.group_.plans->find(kind, plan_)) {
      arrival_ = std::make_shared<PlanArrival>();
      task_.group_.plans->request(
          kind, [arrival = arrival_, &scheduler = task_.scheduler_](const GroupPlans::Entry& plan,
                                                                    const SharedError& error) {
            arrival->plan = plan;
            arrival->error = error;
            arrival->has_come.store(true);
            scheduler.ring();
          });
    }
  }

  void start_if_planned() {
    // In a group that has failed, the call's own step has the better error.
    if (group_.failed() || (arrival_ && !arrival_->has_come.load())) return;
    if (const auto arrival = std::exchange(arrival_, nullptr)) {
      if (arrival->error) {
        // The call has its number, so the group cannot go on, whoever is at fault.
        const Error error = fail_to_prepare(marshalled_.kind.collective, group_,
                                            *task_.group_.order, *arrival->error);
        call_->abandon(error);
        throw copy_of(error);
      }
      plan_ = arrival->plan;
    }
    is_waiting_for_plan_ = false;
    if (task_.experts_) return call_->start(plan_.executable, experts_);
    call_->start(plan_.executable, marshalled_.call.input, marshalled_.call.output, pace_);
  }

  void check_received() const {
    if (matched_.count == expected_count_) return;
    CallOrder& order = *task_.group_.order;
    order.fail({ErrorKind::mismatch,
                fmt::format("on group \"{}\", rank {} sent {} elements with tag {}, but the graph "
                            "of rank {} receives {}",
                            group_.name(), node_.rank, matched_.count, node_.tag, group_.rank(),
                            expected_count_)});
    throw order.failure();
  }

  [[nodiscard]] Error named(const Error& cause) const {
    return {cause.kind(), fmt::format("{}: {}", task_.title_, cause.what())};
  }

  const CollectiveTask& task_;
  const ir::CollectiveNode& node_;
  const Group& group_;

  MarshalledCall marshalled_{};
  OtherOperands others_;
  ExpertCall experts_;
  GroupPlans::Entry plan_;
  GroupPlans::Entry plan_before_;
  std::shared_ptr<PlanArrival> arrival_;
  bool is_waiting_for_plan_ = false;
  Pace* pace_ = nullptr;
  std::size_t expected_count_ = 0;
  Received matched_;
  /// Last, so that it gives up before what it writes is gone.
  std::unique_ptr<SteppedCall> call_;
};

CollectiveTask::CollectiveTask(const ir::Graph& graph, std::span<const ir::Operation> nodes,
                               TaskGroup group, Scheduler& scheduler)
    : node_(nodes[0].collective),
      group_(std::move(group)),
      scheduler_(scheduler),
      type_(graph.type_of(nodes[0].output())),
      title_(describe_node(nodes[0])) {
  const auto operand_of = [](const ir::Operation& node) {
    return node.inputs.empty() ? node.output() : node.inputs[0];
  };
  // A plan is loaded for the least tensors with elements. Other sizes get theirs when they come.
  const auto shape_of = [&](ir::TensorId tensor) {
    Shape shape;
    for (const Size& extent : graph.tensors[tensor].shape)
      shape.push_back(extent.is_constant() ? extent.value() : group_.group->size());
    return shape;
  };
  const bool has_root = node_->kind == Kind::broadcast || node_->kind == Kind::reduce;
  std::vector<std::size_t> counts{static_cast<std::size_t>(has_root ? node_->rank : 0)};
  for (const ir::Operation& node : nodes) {
    node_names_.push_back(node_name(node));
    input_count_ += counts.emplace_back(ir::volume_of(shape_of(operand_of(node))));
    output_count_ += ir::volume_of(shape_of(node.output()));
  }
  if (nodes.size() > 1) bucket_digest_ = digest_of_counts(counts);
  if (!node_->members.empty()) {
    node_names_ = node_->members;
    bucket_digest_ = node_->digest;
  }
  const ir::TensorId operand = operand_of(nodes[0]);
  const std::int32_t slot = graph.storage_of(operand).slot;
  in_place_ = slot >= 0 && slot == graph.storage_of(nodes[0].output()).slot;
  const Shape shape = shape_of(operand);
  if (!ir::is_constant(graph.tensors[operand].shape) && !nodes[0].inputs.empty()) {
    if (node_->kind == Kind::all_gather) output_count_ = input_count_ * group_.group->size();
    if (node_->kind == Kind::reduce_scatter) output_count_ = input_count_ / group_.group->size();
  }
  if (!shape.empty()) CollectiveTask::check_rows(rows_ = shape[0]);
  try {
    check_fit();
    if (node_->is_for_experts()) experts_.emplace(graph, nodes[0], group_.group->size());
  } catch (const Error& error) {
    ir::refuse(fmt::format("{}: {}", title_, error.what()));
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

void CollectiveTask::check_rows(std::int64_t rows) const {
  const int size = group_.group->size();
  const Kind kind = node_->kind;
  ir::require((kind != Kind::all_to_all && kind != Kind::reduce_scatter) || rows % size == 0,
              "{}: {} rows do not divide among {} ranks; {}", title_, rows, size,
              kind == Kind::all_to_all ? "all_to_all_v takes uneven blocks" : "pad them");
  ir::require((kind != Kind::all_to_all_v && kind != Kind::all_to_all_vc) || rows == rows_,
              "{}: it sends {} rows, but its input is cut short to {}; pad it", title_, rows_,
              rows);
}

void CollectiveTask::check_fit() const {
  using ir::require;
  const int size = group_.group->size();
  const int rank = group_.group->rank();
  require(node_->ranks == 0 || node_->ranks == size,
          "it is for {} ranks, but the group \"{}\" has {}", node_->ranks, node_->group, size);
  require(node_->rank < size, "it names rank {}, but the group \"{}\" has ranks 0 to {}",
          node_->rank, node_->group, size - 1);
  if (node_->kind == Kind::all_to_all_vc)
    require(node_->rank == rank, "it is for rank {}, but this is rank {}", node_->rank, rank);
  if (node_->kind == Kind::all_to_all_v) {
    require(node_->send_rows[rank] == node_->receive_rows[rank],
            "the rank sends itself {} rows, but expects {}", node_->send_rows[rank],
            node_->receive_rows[rank]);
  }
}

MarshalledCall CollectiveTask::marshalled(ConstBuffer input, ConstBuffer output,
                                          bool in_place) const {
  if (experts_) return experts_->marshalled(input);
  const Collective collective = node_collectives[static_cast<std::size_t>(node_->kind)];
  MarshalledCall result = marshal({.collective = collective,
                                   .input = input,
                                   .output = output,
                                   .op = node_->reduction,
                                   .root = node_->rank,
                                   .in_place = in_place && !keeps_own_input(),
                                   .input_blocks = {sent_.counts, sent_.offsets},
                                   .output_blocks = {received_.counts, received_.offsets}},
                                  group_.group->size());
  if (bucket_digest_)
    result.call.signature.form =
        Signature::bucket_form_of(collective, type_, node_->reduction, *bucket_digest_);
  return result;
}

void CollectiveTask::load(DeviceId device, std::function<void(const SharedError&)> on_end) {
  if (node_->is_transfer()) {
    on_end(nullptr);
    return;
  }
  const CallKind kind =
      marshalled({nullptr, input_count_, type_, ForeignType::none, device},
                 {nullptr, output_count_, type_, ForeignType::none, device}, in_place_)
          .kind;
  if (GroupPlans::Entry plan; group_.group->failed() && !group_.plans->find(kind, plan)) {
    on_end(share(group_.order->failure()));
    return;
  }
  group_.plans->request(kind, [this, alive = shared_from_this(), kind, on_end = std::move(on_end)](
                                  const GroupPlans::Entry& plan, const SharedError& error) {
    loaded_ = plan;
    on_end(error ? share(fail_to_prepare(kind.collective, *group_.group, *group_.order, *error))
                 : nullptr);
  });
}

void CollectiveTask::describe(schema::PrepareGraph::TaskInfo::Builder into) const {
  into.setCollective(std::string(node_->kind_name()));
  into.setGroup(node_->group);
  auto nodes = into.initNodes(node_names_.size());
  for (unsigned i = 0; i < nodes.size(); ++i) nodes.set(i, node_names_[i]);
  into.setBytes(input_count_ * size_of(type_));
  into.setStream(node_->stream);
  into.setUnfusedBecause(why_unfused(*node_));
  into.setWorkspaceBytes(loaded_.scratch_bytes);
  if (loaded_.algorithm) into.setAlgorithm(*loaded_.algorithm);
}

std::unique_ptr<TaskRun> CollectiveTask::make_run() const { return std::make_unique<Run>(*this); }

void CollectiveTask::check_usable() const {
  if (group_.order->is_closed()) refuse_destroyed();
}

void CollectiveTask::refuse_destroyed() const {
  ir::refuse(fmt::format("the graph's group \"{}\" has been destroyed", node_->group));
}

bool CollectiveTask::keeps_own_input() const {
  return node_->kind == (node_->rank == group_.group->rank() ? Kind::broadcast : Kind::reduce);
}

std::uint32_t CollectiveTask::paced_parts() const {
  return loaded_.executable ? loaded_.executable->paced_parts() : 0;
}

}  // namespace plait
