#include "apps/cli/plan/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "interfaces/host/text.hpp"
#include "platform/os/file.hpp"

namespace plait {
namespace {

using Json = nlohmann::ordered_json;

std::string describe(const Traffic& traffic) {
  if (traffic.peers.empty()) return "-";
  return fmt::format("{} B, {}", traffic.bytes, describe_ranks(traffic.peers));
}

/// The level, or "socket" for a step of level 0 that has a peer on another socket.
std::string level_of(const StepOutline& step, const PlanReport& report) {
  const Topology::Server server = server_of(report.topology, report.rank);
  const auto is_across = [&](int peer) {
    return report.topology.socket_of(peer) != report.topology.socket_of(report.rank) &&
           std::ranges::count(server, peer) > 0;
  };
  const bool crosses = std::ranges::any_of(step.sent.peers, is_across) ||
                       std::ranges::any_of(step.received.peers, is_across);
  return crosses ? "socket" : std::to_string(step.level);
}

std::size_t count_network_peers(const PlanReport& report) {
  Topology::Server server = server_of(report.topology, report.rank);
  std::ranges::sort(server);
  return std::ranges::count_if(peers_of(report.plan),
                               [&](int peer) { return !std::ranges::binary_search(server, peer); });
}

void print_steps(const PlanReport& report, bool in_full) {
  constexpr std::size_t shown_at_each_end = 12;
  const std::size_t count = report.steps.size();
  fmt::print("\nrank {}: {} steps, {} tasks, {} peers, {} scratch slots, segments of {} B\n",
             report.rank, count, report.plan.tasks.size(), peers_of(report.plan).size(),
             report.plan.scratch_slots, report.plan.segment_bytes);
  if (count == 0) return;
  constexpr std::string_view row = "{:>6}{:>7}  {:<34} {}{}\n";
  fmt::print(row, "step", "level", "sends", "receives", "");
  for (std::size_t i = 0; i < count; ++i) {
    if (!in_full && i == shown_at_each_end && count > 2 * shown_at_each_end + 1) {
      i = count - shown_at_each_end;
      fmt::print("   ... {} more; --all shows them\n", i - shown_at_each_end);
    }
    const StepOutline& step = report.steps[i];
    fmt::print(row, i, level_of(step, report), describe(step.sent), describe(step.received),
               step.reduces ? " (reduces)" : "");
  }
}

void print_candidates(const PlanReport& report, bool in_full) {
  constexpr std::size_t best_shown = 10;
  std::size_t hidden = 0;
  fmt::print("\n{:>14}  candidate\n", "predicted us");
  for (std::size_t i = 0; i < report.candidates.size(); ++i) {
    const auto& [algorithm, predicted_us] = report.candidates[i];
    const bool chosen = algorithm == report.plan.algorithm;
    if (in_full || i < best_shown || chosen) {
      fmt::print("{:>14.2f}  {}{}\n", predicted_us, algorithm, chosen ? "  (chosen)" : "");
    } else {
      ++hidden;
    }
  }
  if (hidden > 0)
    fmt::print("{:>14}  {} more, up to {:.2f} us; --all shows them\n", "...", hidden,
               report.candidates.back().predicted_us);
}

Json json_of(const Operand& operand) {
  constexpr std::array kinds{"input", "output", "scratch", "link"};
  return {{"kind", kinds.at(static_cast<std::size_t>(operand.kind))}, {"index", operand.index}};
}

Json json_of(const Task& task) {
  Json json{{"step", task.step},
            {"extent", json_of(task.extent)},
            {"after", task.after},
            {"completes", task.completes}};
  for (const Operand& source : task.sources) json["sources"].push_back(json_of(source));
  for (const Operand& destination : task.destinations)
    json["destinations"].push_back(json_of(destination));
  return json;
}

}  // namespace

Topology::Server server_of(const Topology& topology, int rank) {
  for (const Topology::SuperPod& pod : topology.super_pods) {
    for (const Topology::Server& server : pod) {
      if (std::ranges::count(server, rank) > 0) return server;
    }
  }
  return {};
}

void print_text(const PlanReport& report, bool in_full) {
  const Topology& topology = report.topology;
  fmt::print("{} of {} B; ranks: {}, servers: {}, super pods: {}\n", name_of(report.collective),
             report.bytes, topology.size(), topology.server_count(), topology.super_pods.size());
  fmt::print("algorithm  {}\npredicted  {:.2f} us\n", report.plan.algorithm, report.predicted_us);
  if (report.simulated_us) fmt::print("simulated  {:.2f} us\n", *report.simulated_us);
  if (topology.server_count() > 1)
    fmt::print("network    peers of rank {} on other servers: {}\n", report.rank,
               count_network_peers(report));
  if (report.crossing_bytes)
    fmt::print("sockets    {} B cross between the {} sockets of a server\n", *report.crossing_bytes,
               topology.socket_count());
  if (report.verified)
    fmt::print("verified   {}no race and no deadlock, on all ranks{}\n",
               report.is_lossy ? "" : "right results, ", report.is_lossy ? "; it is lossy" : "");
  print_steps(report, in_full);
  print_candidates(report, in_full);
}

void print_json(const PlanReport& report) {
  Json json{{"collective", name_of(report.collective)},
            {"bytes", report.bytes},
            {"ranks", report.topology.size()},
            {"servers", report.topology.server_count()},
            {"super_pods", report.topology.super_pods.size()},
            {"algorithm", report.plan.algorithm},
            {"predicted_us", report.predicted_us},
            {"verified", report.verified},
            {"rank", report.rank},
            {"steps", report.steps.size()},
            {"network_peers", count_network_peers(report)},
            {"sockets", report.topology.socket_count()},
            {"segment_bytes", report.plan.segment_bytes}};
  if (report.crossing_bytes) json["bytes_between_sockets"] = *report.crossing_bytes;
  if (report.simulated_us) json["simulated_us"] = *report.simulated_us;
  for (const auto& [algorithm, predicted_us] : report.candidates)
    json["candidates"].push_back({{"algorithm", algorithm}, {"predicted_us", predicted_us}});
  fmt::print("{}\n", json.dump());
}

void export_plan(const PlanReport& report, const std::string& path) {
  const Plan& plan = report.plan;
  Json json{{"collective", name_of(report.collective)},
            {"rank", report.rank},
            {"algorithm", plan.algorithm},
            {"parts", plan.parts},
            {"scratch_slots", plan.scratch_slots},
            {"segment_bytes", plan.segment_bytes},
            {"in_place", plan.in_place},
            {"tasks", Json::array()}};
  for (const Task& task : plan.tasks) json["tasks"].push_back(json_of(task));
  write_text_file(path, json.dump() + '\n');
}

}  // namespace plait
