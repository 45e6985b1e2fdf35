#include "tests/simulation/rank.hpp"

#include <map>
#include <utility>

#include "apps/library/parts.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/collective/preparing.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/host/current_error.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "interfaces/schemas/stream_manager.capnp.h"

namespace plait::simulation {
namespace {

/// Small, so that modest calls take several rounds.
constexpr std::size_t buffer_bytes = std::size_t{1} << 20U;

Pattern& pattern_for(const Workload& workload) {
  static std::map<std::pair<int, bool>, Pattern> patterns;
  return patterns.try_emplace({workload.ranks, workload.reducing()}, workload).first->second;
}

MarshalledCall call_for(const Trial& trial) {
  const Workload& work = trial.workload();
  const bool is_broadcast = work.collective == Collective::broadcast;
  return marshal({.collective = *work.collective,
                  .input = trial.input(),
                  .output = is_broadcast ? trial.broadcast_buffer() : trial.output(),
                  .op = work.op,
                  .root = work.root,
                  .in_place = trial.in_place()},
                 work.ranks);
}

}  // namespace

Rank::Rank(const Scenario& scenario, int rank, Scheduler& scheduler,
           std::unique_ptr<Network> network)
    : Job(scheduler),
      scenario_(scenario),
      rank_(rank),
      dice_((scenario.seed * 64) + rank),
      network_(std::move(network)),
      node_(parts_for({}), scheduler, *network_),
      group_(std::make_shared<Group>("world", rank, scenario.size, scheduler)),
      group_handle_(node_.handles.put(group_)) {
  ordered_ =
      node_.ask(actors::stream_manager, Payload::make<schema::CreateCallOrder>([&](auto request) {
                  request.setGroup(group_handle_);
                }));
  opened_ =
      node_.ask(actors::transport_manager, Payload::make<schema::OpenEndpoint>([&](auto request) {
                  const std::string host = "host" + std::to_string(rank);
                  request.setGroup(group_handle_);
                  request.initWhereabouts().setHost(host);
                  request.setNetworkHost(host);
                }));
}

schema::Contact::Reader Rank::contact() const {
  return opened_.get().as<schema::OpenEndpoint::Reply>().getContact();
}

void Rank::stop() {
  stopped_ = true;
  pending_.clear();
  calls_ = {};
  if (messenger_) messenger_->cancel();
  node_.bus.stop();
}

Progress Rank::step() noexcept {
  try {
    if (next_ && !stopped_) std::exchange(next_, nullptr)();
  } catch (...) {
    note_failure(current_error());
  }
  return Progress::done;
}

template <class Request, class Fill>
void Rank::ask(std::string_view actor, Fill fill, Then then) {
  const Payload question = Payload::make<Request>([&](auto request) {
    request.setGroup(group_handle_);
    fill(request);
  });
  node_.bus.ask(actor, question, [this, then = std::move(then)](const Payload& answer) {
    next_ = [then, answer] {
      answer.check();
      then(answer);
    };
    wake();
  });
}

void Rank::drive() {
  const std::uint32_t rings = scheduler().rings();
  bool has_advanced = false;
  const auto step_all = [&] {
    std::erase_if(pending_, [&](SteppedCall* call) {
      const Progress progress = call->step();
      has_advanced = has_advanced || progress != Progress::blocked;
      return progress == Progress::done;
    });
  };
  TimePoint deadline = never;
  step_all();
  if (!has_advanced) {
    for (SteppedCall* call : pending_)
      deadline = std::min(deadline, call->prepare_to_sleep(scheduler().now()));
    step_all();
  }
  next_ = [this] { pending_.empty() ? finish_step() : drive(); };
  has_advanced ? wake() : scheduler().wake_later(*this, deadline, rings);
}

void Rank::begin(const std::vector<std::shared_ptr<Rank>>& all) {
  order_ =
      node_.handles.take<CallOrder>(ordered_.get().as<schema::CreateCallOrder::Reply>().getOrder());
  for (auto& call : calls_) call = order_->make_stepped_call(scenario_.timeout);
  const auto fill = [&](schema::Join::Builder request) {
    auto contacts = request.initContacts(all.size());
    for (unsigned rank = 0; rank < all.size(); ++rank)
      contacts.setWithCaveats(rank, all[rank]->contact());
    encode(scenario_.topology, request.initTopology());
    request.setBufferBytes(buffer_bytes);
    request.setTimeoutMs(scenario_.timeout.count());
    request.setHeartbeatLimitMs(scenario_.heartbeat_limit.count());
    request.setRetryLevels(scenario_.faults.retry ? 7 : 0);
  };
  ask<schema::Join>(actors::transport_manager, fill,
                    [this](const Payload& joined) { attach(joined); });
}

void Rank::attach(const Payload& joined) {
  outcome_.joined = true;
  const auto budget = joined.as<schema::Join::Reply>();
  const auto fill = [&](schema::AttachGroup::Builder request) {
    request.setMessageFrameBytes(budget.getMessageFrameBytes());
    auto setting = request.initSetting();
    encode(scenario_.topology, setting.initTopology());
    setting.setAlgorithm(scenario_.algorithm);
    setting.setFrameBytes(budget.getFrameBytes());
    setting.setScratchBytes(budget.getScratchBytes());
  };
  ask<schema::AttachGroup>(actors::dispatcher, fill, [this](const Payload& attached) {
    messenger_ =
        node_.handles.take<Messenger>(attached.as<schema::AttachGroup::Reply>().getMessenger());
    order_->attach(messenger_, true);
    pause();
  });
}

/// Fills the next step's buffers, and takes some time over it.
void Rank::pause() {
  if (rank_ == scenario_.victim && steps_done_ == scenario_.fatal_step) {
    outcome_.ended = true;
    return;
  }
  const Scenario::Step& step = scenario_.steps[steps_done_];
  Workload work{.collective = step.collective, .rank = rank_, .ranks = scenario_.size};
  if (work.rooted()) work.root = step.root;
  arena_ = private_arena(step.bytes);
  trial_.emplace(work, pattern_for(work), arena_, step.bytes,
                 step.in_place && step.collective ? Placement::in_place : Placement::apart);
  next_ = [this] { trial_->workload().collective ? prepare() : exchange(); };
  const Milliseconds time(dice_.below(dice_.one_in(50) ? 300 : 3));
  scheduler().wake_later(*this, scheduler().now() + time, std::nullopt);
}

void Rank::exchange() {
  const Workload& work = trial_->workload();
  for (const auto& call : calls_) {
    if (call->submit_transfer()) pending_.push_back(call.get());
  }
  calls_[0]->start({.sends = false, .peer = work.previous_rank(), .buffer = trial_->output()});
  calls_[1]->start({.sends = true, .peer = work.next_rank(), .buffer = trial_->input()});
  drive();
}

void Rank::prepare() {
  if (group_->failed()) throw order_->failure();
  const MarshalledCall marshalled = call_for(*trial_);
  const auto fill = [&](schema::Prepare::Builder request) { encode(marshalled.kind, request); };
  ask<schema::Prepare>(actors::dispatcher, fill, [this, marshalled](const Payload& prepared) {
    if (calls_[0]->submit(marshalled.call.signature, false)) pending_.push_back(calls_[0].get());
    calls_[0]->start(
        node_.handles.take<Executable>(prepared.as<schema::Prepare::Reply>().getExecutable()),
        marshalled.call.input, marshalled.call.output, nullptr);
    drive();
  });
}

void Rank::finish_step() {
  outcome_.wrong_elements += trial_->count_wrong();
  ++steps_done_ < scenario_.steps.size() ? pause() : finish_program();
}

void Rank::finish_program() {
  if (scenario_.loses_victim()) {
    // It must hear of the loss also while it is in no call.
    if (group_->failed()) throw order_->failure();
    next_ = [this] { finish_program(); };
    scheduler().wake_later(*this, never, scheduler().rings());
    return;
  }
  ask<schema::DetachGroup>(
      actors::dispatcher, [](auto /*request*/) {}, [this](const Payload& /*done*/) { leave(); });
}

void Rank::leave() {
  ask<schema::CloseEndpoint>(
      actors::transport_manager, [](auto /*request*/) {},
      [this](const Payload& /*done*/) { outcome_.ended = true; });
}

void Rank::note_failure(const Error& error) {
  if (outcome_.error && error.kind() == ErrorKind::aborted) {
    outcome_.ended = true;  // Its regrouping was refused.
    return;
  }
  if (outcome_.error) {
    outcome_.error = Error(ErrorKind::internal, std::string("a second failure: ") + error.what());
    return;
  }
  order_->fail(error);
  outcome_.error = error;
  outcome_.error_time = scheduler().now();
  if (!outcome_.joined || !scenario_.loses_victim()) {
    leave();
    return;
  }
  ask<schema::Regroup>(
      actors::transport_manager,
      [this](auto request) { request.setPatienceMs(scenario_.timeout.count()); },
      [this](const Payload& decision) {
        for (const int member : decision.as<schema::Regroup::Reply>().getMembers())
          outcome_.members.push_back(member);
        outcome_.ended = true;
      });
}

}  // namespace plait::simulation
