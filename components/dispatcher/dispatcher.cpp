#include "components/dispatcher/dispatcher.hpp"

#include <fmt/format.h>

#include <map>
#include <span>

#include "bus/actor.hpp"
#include "bus/registry.hpp"
#include "components/dispatcher/executor.hpp"
#include "components/dispatcher/experts/exchange.hpp"
#include "components/dispatcher/graph/bound_graph.hpp"
#include "components/dispatcher/graph/graph_tasks.hpp"
#include "components/dispatcher/group_trace.hpp"
#include "components/dispatcher/post_office.hpp"
#include "components/dispatcher/shared_slots.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"

namespace plait {
namespace {

constexpr Milliseconds answer_time{60'000};

class Dispatcher final : public Actor {
 public:
  explicit Dispatcher(Context& context) : context_(context), services_(context.services()) {
    context.answer<schema::AttachGroup>(
        [this](auto request, const Responder& responder) { attach(request, responder); });
    context.answer<schema::Prepare>(
        [this](auto request, const Responder& responder) { prepare(request, responder); });
    context.answer<schema::PrepareGraph>(
        [this](auto request, const Responder& responder) { prepare_graph(request, responder); });
    context.answer<schema::DetachGroup>([this](auto request, const Responder& responder) {
      attached(request.getGroup()).post_office->cancel();
      groups_.erase(request.getGroup());
      responder.done();
    });
    context.subscribe<schema::LinkOpened>([this](auto event) {
      const auto found = groups_.find(event.getGroup());
      if (found != groups_.end() && static_cast<Lane>(event.getLane()) == Lane::point_to_point) {
        found->second.post_office->wake();
      }
    });
  }

 private:
  /// What a group's plans share on one device. Each part is made for the first plan that needs it.
  struct Workspace {
    std::shared_ptr<void> scratch;
    std::shared_ptr<MoveQueue> moves;
    /// Of dispatch and of combine, for all types.
    std::map<Collective, std::shared_ptr<Executable>> exchanges;
  };

  struct Attached {
    std::shared_ptr<Group> group;
    Payload setting;
    std::shared_ptr<PostOffice> post_office;
    std::map<DeviceId, Workspace> workspaces;
    std::shared_ptr<GroupPlans> graph_plans;
    std::optional<GroupTrace> trace = {};
  };

  void attach(schema::AttachGroup::Reader request, const Responder& responder) {
    const Handle handle = request.getGroup();
    const auto group = services_.handles.get<Group>(handle);
    const auto request_link = [this, handle](int peer) {
      context_.errand(
          [this, handle, peer] { open_links(handle, Lane::point_to_point, {peer}, nullptr); })();
    };
    const auto post_office =
        std::make_shared<PostOffice>(group, request.getMessageFrameBytes(), services_.scheduler,
                                     services_.devices, request_link);
    if (group->link_count(Lane::point_to_point) > 0) post_office->wake();
    groups_[handle] = {.group = group,
                       .setting = Payload::make<schema::PlanCollective>(
                           [&](auto keeper) { keeper.setSetting(request.getSetting()); }),
                       .post_office = post_office,
                       .workspaces = {},
                       .graph_plans = std::make_shared<GroupPlans>(context_, handle)};
    std::shared_ptr<Messenger> messenger = post_office;
    if (Tracer* tracer = services_.tracer) {
      messenger =
          groups_[handle]
              .trace.emplace(*tracer, *group, request.getIdentity(), request.getOneMachine())
              .wrap(post_office);
    }
    responder.reply<schema::AttachGroup::Reply>(
        [&](auto reply) { reply.setMessenger(services_.handles.put(messenger)); });
  }

  void prepare(schema::Prepare::Reader request, const Responder& responder) {
    const Handle handle = request.getGroup();
    const Attached& group = attached(handle);
    const auto device = static_cast<DeviceId>(request.getDevice());
    const auto type = static_cast<DataType>(request.getCall().getType());
    if (!services_.devices[device].supports(type)) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("the device \"{}\" has no {}; use another type, or the host's memory",
                              services_.devices.name_of(device), name_of(type)));
    }
    if (is_for_experts(static_cast<Collective>(request.getCall().getCollective())))
      return prepare_for_experts(request, responder);
    const Payload question = Payload::make<schema::PlanCollective>([&](auto plan) {
      plan.setSetting(group.setting.as<schema::PlanCollective>().getSetting());
      plan.setRank(group.group->rank());
      plan.setCall(request.getCall());
    });
    context_.ask(actors::collective_planner, question, answer_time,
                 [=, this](const Payload& answer) {
                   const auto planned = answer.as<schema::PlanCollective::Reply>();
                   const Plan plan = decode(planned.getPlan());
                   const auto executable =
                       bind(plan, question.as<schema::PlanCollective>(), attached(handle), device);
                   open_links(handle, Lane::collective, peers_of(plan),
                              [=, this, algorithm = plan.algorithm,
                               scratch = plan.scratch_slots * plan.segment_bytes] {
                                responder.reply<schema::Prepare::Reply>([&](auto reply) {
                                  const auto range = answer.as<schema::PlanCollective::Reply>();
                                  reply.setExecutable(services_.handles.put(executable));
                                  reply.setAlgorithm(algorithm);
                                  reply.setScratchBytes(scratch);
                                  reply.setLeastBytes(range.getLeastBytes());
                                  reply.setMostBytes(range.getMostBytes());
                                });
                              });
                 });
  }

  /// These need no plan, only to know who is where.
  void prepare_for_experts(schema::Prepare::Reader request, const Responder& responder) {
    Attached& to = attached(request.getGroup());
    const auto setting = to.setting.as<schema::PlanCollective>().getSetting();
    const auto collective = static_cast<Collective>(request.getCall().getCollective());
    const auto device = static_cast<DeviceId>(request.getDevice());
    // A relay's sums would make the bits depend on the topology.
    const experts::Relays relays(decode(setting.getTopology()), to.group->rank(),
                                 collective == Collective::combine && setting.getStrict());
    const std::string algorithm = relays.server_count() > 1 ? "relayed" : "direct";
    const auto make = [&](const LinkWrapper& wrap_link) {
      const auto exchange =
          experts::make_exchange(collective, to.group, relays, setting.getFrameBytes(), wrap_link);
      return services_.devices[device].is_host()
                 ? exchange
                 : experts::stage_through_host(exchange, services_.devices[device],
                                               services_.devices[DeviceId::cpu]);
    };
    std::shared_ptr<Executable>& executable = to.workspaces[device].exchanges[collective];
    if (!executable) executable = to.trace ? to.trace->wrap(algorithm, make) : make(nullptr);
    open_links(request.getGroup(), Lane::collective, relays.peers(),
               [this, executable, algorithm, responder] {
                 responder.reply<schema::Prepare::Reply>([&](auto reply) {
                   reply.setExecutable(services_.handles.put(executable));
                   reply.setAlgorithm(algorithm);
                 });
               });
  }

  void prepare_graph(schema::PrepareGraph::Reader request, const Responder& responder) {
    Handles& handles = services_.handles;
    const auto graph = handles.take<ir::Graph>(request.getGraph());
    const auto ready_times = request.getReadyTimes() != 0
                                 ? handles.take<std::vector<TimePoint>>(request.getReadyTimes())
                                 : std::make_shared<std::vector<TimePoint>>();
    std::map<std::string, TaskGroup> groups;
    for (const auto named : request.getGroups()) {
      const auto order = handles.take<CallOrder>(named.getOrder());
      const Attached& to = attached(named.getGroup());
      groups[named.getName()] = {order, to.group, to.graph_plans,
                                 Milliseconds(named.getTimeoutMs())};
    }
    const auto tasks =
        std::make_shared<GraphTasks>(*graph, groups, ready_times, services_.scheduler);
    const DeviceId id =
        request.hasDevice() ? services_.devices.id_of(request.getDevice().cStr()) : DeviceId::cpu;
    Device& device = services_.devices[id];
    std::shared_ptr<MemoryPool>& pool = workspaces_[id];
    if (!pool)
      pool = std::make_shared<MemoryPool>(
          [&device](std::size_t bytes) { return device.allocate(bytes); });
    const auto bound = std::make_shared<BoundGraph>(
        graph,
        GraphSetting{device, id, pool, services_.scheduler, services_.tracer,
                     std::max(request.getThreads(), 1), request.getDeterministic(),
                     request.getAllowTf32()},
        tasks->all);
    tasks->load(id, [&handles, tasks, bound, responder](const SharedError& error) {
      if (error) {
        responder.fail(*error);
        return;
      }
      responder.reply<schema::PrepareGraph::Reply>([&](auto reply) {
        tasks->describe(reply);
        for (unsigned i = 0; i < reply.getTasks().size(); ++i)
          reply.getTasks()[i].setBands(bound->count_bands(i));
        reply.setExecutable(handles.put(std::shared_ptr<GraphExecutable>(bound)));
      });
    });
  }

  /// The planner can be replaced, so nothing in its plan is taken on trust.
  std::shared_ptr<Executable> bind(const Plan& plan, schema::PlanCollective::Reader question,
                                   Attached& to, DeviceId device_id) {
    const auto call = question.getCall();
    const auto setting = question.getSetting();
    const int size = to.group->size();
    const auto codec = plan.codec != 0 ? services_.handles.take<const Codec>(plan.codec) : nullptr;
    check_form(plan, to.group->rank(), size,
               has_rank_blocks(static_cast<Collective>(call.getCollective())) ? size : 1);
    if (plan.segment_bytes > setting.getFrameBytes() ||
        plan.scratch_slots * plan.segment_bytes > setting.getScratchBytes()) {
      throw Error(ErrorKind::internal,
                  fmt::format("the plan \"{}\" needs {} slots of {} bytes, but frames have {} "
                              "bytes and the scratch {}",
                              plan.algorithm, plan.scratch_slots, plan.segment_bytes,
                              setting.getFrameBytes(), setting.getScratchBytes()));
    }
    Device& device = services_.devices[device_id];
    const auto type = static_cast<DataType>(call.getType());
    const auto op = static_cast<Op>(call.getOp());
    std::shared_ptr<MoveQueue>& moves = to.workspaces[device_id].moves;
    if (device.inline_move(type, op) == nullptr && !moves)
      moves = make_moves(to.group, setting, device);
    const MoveKernel host_move =
        moves && moves->pinned ? services_.devices[DeviceId::cpu].inline_move(type, op) : nullptr;
    const DeviceId mover = host_move != nullptr ? DeviceId::cpu : device_id;
    std::shared_ptr<void>& scratch = to.workspaces[mover].scratch;
    if (plan.scratch_slots > 0 && !scratch)
      scratch = services_.devices[mover].allocate(setting.getScratchBytes());
    const Binding binding{to.group, scratch, type, op, codec, moves, host_move};
    return to.trace ? to.trace->bind(plan, binding, device) : bind_plan(plan, binding, device);
  }

  static std::shared_ptr<MoveQueue> make_moves(const std::shared_ptr<Group>& group,
                                               schema::Setting::Reader setting, Device& device) {
    auto moves = std::make_shared<MoveQueue>(device, setting.getFrameBytes());
    if (device.sharing().slot_bytes != 0 && group->size() <= SharedSlots::most_ranks &&
        decode(setting.getTopology()).server_count() == 1)
      moves->shared_slots = std::make_shared<SharedSlots>(group, device);
    return moves;
  }

  void open_links(Handle group, Lane lane, const std::vector<int>& peers,
                  const std::function<void()>& then) {
    const Payload request = Payload::make<schema::OpenLinks>([&](auto links) {
      links.setGroup(group);
      links.setLane(static_cast<std::uint8_t>(lane));
      links.setPeers(kj::arrayPtr(peers.data(), peers.size()));
    });
    context_.ask(actors::transport_manager, request, answer_time, [then](const Payload& answer) {
      answer.check();
      if (then) then();
    });
  }

  Attached& attached(Handle group) {
    const auto found = groups_.find(group);
    if (found == groups_.end())
      throw Error(ErrorKind::internal, fmt::format("group {} is not attached", group));
    return found->second;
  }

  Context& context_;
  const Services& services_;
  std::map<Handle, Attached> groups_;
  std::map<DeviceId, std::shared_ptr<MemoryPool>> workspaces_;
};

}  // namespace

void add_dispatcher(Registry& registry) {
  registry.add(actors::dispatcher,
               [](Context& context) { return std::make_unique<Dispatcher>(context); });
}

}  // namespace plait
