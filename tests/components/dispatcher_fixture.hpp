#pragma once

#include <numeric>

#include "apps/kit/component_test.hpp"
#include "components/dispatcher/dispatcher.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/collective/executable.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "tests/components/fake_link.hpp"

namespace plait::kit {

using Values = std::vector<std::int32_t>;

inline constexpr std::size_t frame_bytes = 256;
inline constexpr Operand input{Operand::Kind::input, 0};
inline constexpr Operand output{Operand::Kind::output, 0};

inline Operand slot(std::uint32_t index) { return {Operand::Kind::scratch, index}; }
inline Operand peer(int rank) { return {Operand::Kind::link, static_cast<std::uint32_t>(rank)}; }

inline Values values(int first, std::size_t count) {
  Values result(count);
  std::iota(result.begin(), result.end(), first);
  return result;
}

inline Plan plan_of(std::vector<Task> tasks) {
  return {.algorithm = "test", .scratch_slots = 2, .segment_bytes = 16, .tasks = std::move(tasks)};
}

/// An all-reduce of ranks 0 and 1.
inline Plan exchange(int rank) {
  return plan_of({{{input}, {peer(1 - rank)}, input}, {{input, peer(1 - rank)}, {output}, input}});
}

/// An all-reduce of three ranks: the sum grows from 0 to 2, and is passed back.
inline Plan chain(int rank) {
  if (rank == 0) return plan_of({{{input}, {peer(1)}, input}, {{peer(1)}, {output}, input}});
  if (rank == 2) return plan_of({{{peer(1), input}, {output, peer(1)}, input}});
  return plan_of({{{peer(0), input}, {slot(1)}, input},
                  {{slot(1)}, {peer(2)}, input, {0}},
                  {{peer(2)}, {output, peer(0)}, input}});
}

inline Call call_of(Values& from, Values& to) {
  return {.input = {reinterpret_cast<std::byte*>(from.data()), from.size()},
          .output = {reinterpret_cast<std::byte*>(to.data()), to.size()},
          .signature = {from.size(), 1,
                        Signature::form_of(Collective::all_reduce, DataType::int32, Op::sum, 0)}};
}

/// One dispatcher that serves three ranks. The test says what the planner answers, and when links
/// open.
class DispatcherTest : public ComponentTest {
 public:
  DispatcherTest() {
    mock(actors::collective_planner)
        .answer<schema::PlanCollective>([this](auto request, const Responder& responder) {
          EXPECT_STREQ(request.getSetting().getAlgorithm().cStr(), "wish");
          const std::uint64_t bytes = planned_bytes.emplace_back(request.getCall().getBytes());
          if (!planner) return unanswered.push_back(responder);
          responder.reply<schema::PlanCollective::Reply>([&](auto reply) {
            encode(planner(request.getRank()), reply.initPlan());
            reply.setLeastBytes(bytes < 256 ? 0 : 256);
            reply.setMostBytes(bytes < 256 ? 255 : 1023);
          });
        });
    mock(actors::transport_manager)
        .answer<schema::OpenLinks>([this](auto request, const Responder& responder) {
          for (const int rank : request.getPeers()) {
            wanted_links.emplace_back(static_cast<Lane>(request.getLane()), rank);
          }
          responder.done();
        });
    start_own(add_dispatcher);
    for (int rank = 0; rank < 3; ++rank) attach(rank);
  }

  void attach(int rank) {
    groups.push_back(std::make_shared<Group>("world", rank, 3, scheduler));
    handles.push_back(node().handles.put(groups.back()));
    const Answer answer = ask(Payload::make<schema::AttachGroup>([&](auto request) {
      request.setGroup(handles.back());
      request.getSetting().setAlgorithm("wish");
      request.getSetting().setFrameBytes(frame_bytes);
      request.getSetting().setScratchBytes(1024);
      request.setMessageFrameBytes(frame_bytes);
    }));
    messengers.push_back(node().handles.take<Messenger>(
        answer.get().as<schema::AttachGroup::Reply>().getMessenger()));
  }

  void connect(Lane lane, int first, int second) {
    const auto near = std::make_shared<FakeLink::Side>();
    const auto far = first == second ? near : std::make_shared<FakeLink::Side>();
    groups[first]->add_link(lane, second, std::make_unique<FakeLink>(near, far, scheduler));
    if (first == second) return;
    groups[second]->add_link(lane, first, std::make_unique<FakeLink>(far, near, scheduler));
  }

  Answer prepare(int rank) {
    return ask(Payload::make<schema::Prepare>([&](auto request) {
      request.setGroup(handles[rank]);
      request.getCall().setType(static_cast<std::uint8_t>(DataType::int32));
      request.getCall().setBytes(500);
    }));
  }

  std::shared_ptr<Executable> executable(int rank) {
    return node().handles.take<Executable>(
        prepare(rank).get().as<schema::Prepare::Reply>().getExecutable());
  }

  std::function<Plan(int rank)> planner = exchange;  // If empty, it never answers.
  std::vector<std::uint64_t> planned_bytes;
  std::vector<Responder> unanswered;
  std::vector<std::pair<Lane, int>> wanted_links;
  std::vector<std::shared_ptr<Group>> groups;
  std::vector<Handle> handles;
  std::vector<std::shared_ptr<Messenger>> messengers;
};

}  // namespace plait::kit
