#include "tests/simulation/rank.hpp"

#include <map>
#include <utility>

#include "apps/library/parts.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/host/current_error.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"

namespace plait::simulation {
namespace {

/// Small, so that modest calls take several rounds.
constexpr std::size_t buffer_bytes = std::size_t{1} << 20U;

Pattern& pattern_for(const Workload& workload) {
  static std::map<std::pair<int, bool>, Pattern> patterns;
  return patterns.try_emplace({workload.ranks, workload.reducing()}, workload).first->second;
}

Call call_for(const Trial& trial, std::uint32_t number) {
  const Workload& work = trial.workload();
  const std::size_t count = trial.layout().count;
  const auto blocks = [&](Buffer buffer) {
    if (work.collective == Collective::broadcast) buffer = trial.broadcast_buffer();
    return BlockLayout{.base = static_cast<std::byte*>(buffer.data),
                       .count = count,
                       .stride = buffer.count > count ? count : 0};
  };
  return {blocks(trial.input()),
          blocks(trial.output()),
          {count, number, Signature::form_of(*work.collective, work.type, work.op, work.root)}};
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
      member_{.bus = {std::shared_ptr<void>(), &node_.bus},
              .scheduler = scheduler,
              .group = std::make_shared<Group>("world", rank, scenario.size, scheduler)} {
  member_.group_handle = node_.handles.put(member_.group);
  opened_ =
      node_.ask(actors::transport_manager, Payload::make<schema::OpenEndpoint>([&](auto request) {
                  const std::string host = "host" + std::to_string(rank);
                  request.setGroup(member_.group_handle);
                  request.initWhereabouts().setHost(host);
                  request.setNetworkHost(host);
                }));
}

schema::Contact::Reader Rank::contact() const {
  return opened_.get().as<schema::OpenEndpoint::Reply>().getContact();
}

void Rank::stop() {
  stopped_ = true;
  if (member_.messenger) member_.messenger->cancel();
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
    request.setGroup(member_.group_handle);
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

template <class Run>
void Rank::drive(const std::shared_ptr<Run>& run) {
  const std::uint32_t rings = scheduler().rings();
  TimePoint deadline = never;
  Progress progress = run->step();
  if (progress == Progress::blocked) {
    deadline = run->prepare_to_sleep(scheduler().now());
    progress = run->step();
  }
  next_ = [this, run, progress] { progress == Progress::done ? finish_step() : drive(run); };
  progress == Progress::blocked ? scheduler().wake_later(*this, deadline, rings) : wake();
}

void Rank::begin(const std::vector<std::shared_ptr<Rank>>& all) {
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
    member_.messenger =
        node_.handles.take<Messenger>(attached.as<schema::AttachGroup::Reply>().getMessenger());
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
  batch_ = {{.sends = false, .peer = work.previous_rank(), .buffer = trial_->output()},
            {.sends = true, .peer = work.next_rank(), .buffer = trial_->input()}};
  drive(std::make_shared<TransferRun>(member_, batch_, scenario_.timeout));
}

void Rank::prepare() {
  if (member_.group->failed()) throw member_.failure();
  const auto fill = [&](schema::Prepare::Builder request) {
    const Workload& work = trial_->workload();
    auto call = request.initCall();
    call.setCollective(static_cast<std::uint8_t>(*work.collective));
    call.setType(static_cast<std::uint8_t>(work.type));
    call.setOp(static_cast<std::uint8_t>(work.op));
    call.setRoot(work.root);
    call.setInPlace(trial_->in_place() || work.collective == Collective::broadcast);
    call.setBytes(trial_->layout().whole * size_of(work.type));
  };
  ask<schema::Prepare>(actors::dispatcher, fill, [this](const Payload& prepared) {
    executable_ =
        node_.handles.take<Executable>(prepared.as<schema::Prepare::Reply>().getExecutable());
    call_ = call_for(*trial_, member_.turn);
    member_.group->calls().record(call_.signature);
    drive(std::make_shared<CollectiveRun>(member_, *executable_, call_, scenario_.timeout));
  });
}

void Rank::finish_step() {
  outcome_.wrong_elements += trial_->count_wrong();
  if (trial_->workload().collective) ++member_.turn;
  ++steps_done_ < scenario_.steps.size() ? pause() : finish_program();
}

void Rank::finish_program() {
  if (scenario_.loses_victim()) {
    // It must hear of the loss also while it is in no call.
    if (member_.group->failed()) throw member_.failure();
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
  member_.fail(error);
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
