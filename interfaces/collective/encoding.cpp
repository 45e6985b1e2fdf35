#include "interfaces/collective/encoding.hpp"

#include <algorithm>

namespace plait {
namespace {

void encode(const Operand& operand, schema::Operand::Builder into) {
  into.setKind(static_cast<std::uint8_t>(operand.kind));
  into.setIndex(operand.index);
}

Operand decode(schema::Operand::Reader from) {
  return {.kind = static_cast<Operand::Kind>(from.getKind()), .index = from.getIndex()};
}

void encode(const std::vector<Operand>& operands, capnp::List<schema::Operand>::Builder into) {
  for (unsigned i = 0; i < into.size(); ++i) encode(operands[i], into[i]);
}

std::vector<Operand> decode(capnp::List<schema::Operand>::Reader from) {
  std::vector<Operand> operands;
  operands.reserve(from.size());
  for (const auto operand : from) operands.push_back(decode(operand));
  return operands;
}

}  // namespace

void encode(const Plan& plan, schema::Plan::Builder into) {
  into.setAlgorithm(plan.algorithm);
  into.setParts(plan.parts);
  into.setScratchSlots(plan.scratch_slots);
  into.setSegmentBytes(plan.segment_bytes);
  into.setInPlace(plan.in_place);
  into.setCodec(plan.codec);
  into.setCodedPeers(kj::arrayPtr(plan.coded_peers.data(), plan.coded_peers.size()));
  auto tasks = into.initTasks(plan.tasks.size());
  for (unsigned i = 0; i < tasks.size(); ++i) {
    const Task& task = plan.tasks[i];
    auto out = tasks[i];
    encode(task.sources, out.initSources(task.sources.size()));
    encode(task.destinations, out.initDestinations(task.destinations.size()));
    encode(task.extent, out.initExtent());
    out.setAfter(kj::arrayPtr(task.after.data(), task.after.size()));
    out.setStep(task.step);
    out.setCompletes(task.completes);
  }
}

Plan decode(schema::Plan::Reader from) {
  Plan plan{.algorithm = from.getAlgorithm(),
            .parts = from.getParts(),
            .scratch_slots = from.getScratchSlots(),
            .segment_bytes = from.getSegmentBytes(),
            .in_place = from.getInPlace(),
            .tasks = {},
            .codec = from.getCodec()};
  for (const int peer : from.getCodedPeers()) plan.coded_peers.push_back(peer);
  plan.tasks.reserve(from.getTasks().size());
  for (const auto task : from.getTasks()) {
    plan.tasks.push_back({.sources = decode(task.getSources()),
                          .destinations = decode(task.getDestinations()),
                          .extent = decode(task.getExtent()),
                          .step = task.getStep(),
                          .completes = task.getCompletes()});
    for (const std::uint32_t other : task.getAfter()) plan.tasks.back().after.push_back(other);
  }
  return plan;
}

void encode(const std::vector<Topology::SuperPod>& pods, SuperPodList::Builder into) {
  for (unsigned p = 0; p < into.size(); ++p) {
    const Topology::SuperPod& pod = pods[p];
    auto servers = into.init(p, pod.size());
    for (unsigned s = 0; s < pod.size(); ++s) {
      auto ranks = servers.init(s, pod[s].size());
      for (unsigned r = 0; r < ranks.size(); ++r) ranks.set(r, pod[s][r]);
    }
  }
}

std::vector<Topology::SuperPod> decode(SuperPodList::Reader from) {
  std::vector<Topology::SuperPod> pods;
  for (const auto servers : from) {
    Topology::SuperPod& pod = pods.emplace_back();
    for (const auto ranks : servers) {
      Topology::Server& server = pod.emplace_back();
      for (const int rank : ranks) server.push_back(rank);
    }
  }
  return pods;
}

void encode(const Topology& topology, schema::Topology::Builder into) {
  encode(topology.super_pods, into.initSuperPods(topology.super_pods.size()));
  auto costs = into.initCosts(level_count);
  for (unsigned level = 0; level < level_count; ++level) {
    costs[level].setLatencyUs(topology.costs[level].latency_us);
    costs[level].setMessageUs(topology.costs[level].message_us);
    costs[level].setBandwidthGbs(topology.costs[level].bandwidth_gbs);
  }
  into.setCrowded(topology.crowded);
  auto links = into.initLinks(level_count);
  for (unsigned level = 0; level < level_count; ++level)
    links.set(level, static_cast<std::uint8_t>(topology.links[level]));
  if (topology.sockets.empty()) return;
  into.setSockets(kj::arrayPtr(topology.sockets.data(), topology.sockets.size()));
  into.setSocketBandwidthGbs(topology.socket_bandwidth_gbs);
}

Topology decode(schema::Topology::Reader from) {
  Topology topology{.super_pods = decode(from.getSuperPods())};
  const auto costs = from.getCosts();
  for (unsigned level = 0; level < std::min<unsigned>(level_count, costs.size()); ++level) {
    topology.costs[level] = {.latency_us = costs[level].getLatencyUs(),
                             .message_us = costs[level].getMessageUs(),
                             .bandwidth_gbs = costs[level].getBandwidthGbs()};
  }
  for (unsigned level = 0; level < std::min<unsigned>(level_count, from.getLinks().size());
       ++level) {
    topology.links[level] = static_cast<LinkKind>(from.getLinks()[level]);
  }
  topology.crowded = from.getCrowded();
  for (const int socket : from.getSockets()) topology.sockets.push_back(socket);
  topology.socket_bandwidth_gbs = from.getSocketBandwidthGbs();
  return topology;
}

void encode(const Signature& signature, schema::Signature::Builder into) {
  into.setCount(signature.count);
  into.setNumber(signature.number);
  into.setForm(signature.form);
}

Signature decode(schema::Signature::Reader from) {
  return {.count = from.getCount(), .number = from.getNumber(), .form = from.getForm()};
}

void encode(const Error& error, schema::Failure::Builder into) {
  into.setKind(static_cast<std::uint8_t>(error.kind()));
  into.setText(error.what());
}

Error decode(schema::Failure::Reader from) {
  return {std::min(static_cast<ErrorKind>(from.getKind()), ErrorKind::internal), from.getText()};
}

}  // namespace plait
