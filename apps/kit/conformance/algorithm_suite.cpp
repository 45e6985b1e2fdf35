#include <fmt/format.h>

#include "apps/kit/conformance/suites.hpp"
#include "components/collective_planner/guest.hpp"
#include "components/collective_planner/planning.hpp"
#include "components/topology_matcher/layout.hpp"
#include "interfaces/collective/codec.hpp"

namespace plait::kit {
namespace {

void prove(const Algorithms& algorithms, const std::string& name, Collective collective) {
  for (const Topology& topology : sample_topologies()) {
    const Planning planning({.topology = topology,
                             .algorithm_setting = name,
                             .frame_bytes = 32768,
                             .scratch_bytes = std::size_t{4} << 20U,
                             .collective = collective},
                            algorithms);
    const Candidate& candidate = planning.candidates().front();
    for (const bool in_place : {false, true}) {
      // Each rank is the root once, except in the larger groups.
      for (int root = 0; root < (has_root(collective) ? topology.size() : 1);
           root += 1 + (root / 3))
        planning.check(candidate, planning.job(candidate, root, in_place), root);
    }
  }
}

void check_codec(const Codec& codec) {
  if (!codec.takes(DataType::fp32)) return;
  for (const std::size_t count : {1, 2, 7, 1000}) {
    std::vector<float> values(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = (static_cast<float>(i * 37 % 101) - 50) / 7;
    const auto passed = [&](std::vector<float> plain) {
      const auto bytes = std::as_writable_bytes(std::span(plain));
      std::vector<std::byte> encoded(bytes.size());
      const std::size_t size = codec.encode(DataType::fp32, bytes, encoded);
      require(size > 0 && size <= bytes.size(), "an encoding of at most the plain size");
      require(codec.decode(DataType::fp32, std::span(encoded).first(size), bytes) == bytes.size(),
              "decoding to give as many bytes as were encoded");
      return plain;
    };
    require(passed(passed(values)) == passed(values), "a second pass to change nothing");
  }
}

}  // namespace

std::vector<Topology> sample_topologies() {
  std::vector<Topology> topologies;
  for (const char* shape :
       {"1", "2", "3", "4", "5", "6", "7", "8", "9", "12", "16", "3x1", "2x3", "2x2x2"})
    topologies.push_back({.super_pods = parse_shape(shape).super_pods});
  topologies.push_back({.super_pods = {{{0, 3, 4}, {1}}, {{5, 2}}}});
  for (Topology& topology : topologies)
    std::ranges::transform(topology.links, topology.costs.begin(), default_cost);
  return topologies;
}

Checks algorithm_suite(const RuntimeOptions& options, const Registry& parts,
                       const std::string& name) {
  using enum Collective;
  const auto algorithm = parts.algorithms()[name];
  Checks checks;
  for (const Collective collective :
       {all_reduce, reduce, broadcast, reduce_scatter, all_gather, gather, scatter, all_to_all}) {
    if (!algorithm->serves(collective) || (algorithm->is_lossy() && !reduces(collective))) continue;
    checks.push_back(
        {"", fmt::format("PassesTheCheckerFor_{}", name_of(collective)),
         [name, collective, all = algorithms_in(parts)] { prove(all, name, collective); }});
  }
  const Ranks job{
      .runtime = options, .communicator = {.algorithm = name}, .shares_a_runtime = true};
  if (!algorithm->is_lossy()) {
    checks.push_back({"", "GivesTheRightValues", [job] { check_collectives(job); }});
    return checks;
  }
  checks.push_back({"", "EndsOnRealRanks", [job] {
                      job.run([](const Runtime& /*runtime*/, Communicator& world) {
                        std::vector<float> values(40'003, 1);
                        world.all_reduce(values, values);
                      });
                    }});
  if (const auto codec = algorithm->codec())
    checks.push_back({"", "ItsCodecLosesNothingTheSecondTime", [codec] { check_codec(*codec); }});
  return checks;
}

}  // namespace plait::kit
