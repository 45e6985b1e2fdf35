#pragma once

// The suites leave `Check::part` to their caller.

#include <functional>
#include <string>

#include "apps/kit/conformance/check.hpp"
#include "bus/registry.hpp"
#include "interfaces/collective/topology.hpp"
#include "plait/plait.hpp"

namespace plait::kit {

Checks actor_suite(const RuntimeOptions& options, const std::string& name);
Checks algorithm_suite(const RuntimeOptions& options, const Registry& parts,
                       const std::string& name);
Checks device_suite(const RuntimeOptions& options, const Registry& parts, const std::string& name);
Checks kernel_suite(const RuntimeOptions& options, const std::string& device);
Checks operator_suite(const RuntimeOptions& options, const Registry& parts,
                      const std::string& name);
Checks pass_suite(const RuntimeOptions& options, const std::string& name);
Checks strategy_suite(const RuntimeOptions& options, const std::string& name);

/// Ranks as threads.
struct Ranks {
  RuntimeOptions runtime;
  CommunicatorOptions communicator = {};
  int ranks = 3;
  bool shares_a_runtime = false;
  /// Whose memory the checks below use, rank by rank and round again. By default the host's.
  std::vector<std::string> devices = {};

  /// The bodies begin once all ranks have joined. Throws the first error of any rank.
  void run(const std::function<void(const Runtime&, Communicator&)>& body) const;
};

/// These compare with plain loops, on sizes from nothing to many frames.
void check_collectives(const Ranks& job);
void check_messages(const Ranks& job);

/// Compiles graphs of each kind of operation, and compares their runs with the interpreter's.
void check_graphs(const RuntimeOptions& options, const CompileOptions& how = {});
/// The same for an operator's examples.
void check_examples(const RuntimeOptions& options, const Operator& checked, const char* device);
/// The same for a graph with collectives, against plain loops.
void check_graph_on_ranks(const RuntimeOptions& options, const CompileOptions& how = {});

/// Servers of 1 to 9, 12 and 16 ranks, and hierarchies, even or not.
std::vector<Topology> sample_topologies();

}  // namespace plait::kit
