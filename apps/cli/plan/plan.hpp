#pragma once

#include <array>
#include <optional>
#include <string>

#include "interfaces/collective/limits.hpp"
#include "interfaces/collective/topology.hpp"

namespace plait {

struct PlanOptions {
  /// What is left out is that of the level's usual link.
  struct Level {
    std::optional<double> latency_us;
    std::optional<double> message_us;
    std::optional<double> bandwidth_gbs;
  };

  std::string collective;
  std::string topology;
  std::string rank_table;
  std::array<Level, level_count> levels;
  int sockets = 1;
  std::optional<double> socket_bandwidth_gbs;
  std::string bytes = "1M";
  std::string algorithm;
  std::string type = "fp32";
  std::string op = "sum";
  std::string deterministic = "false";
  int buffer_mib = default_buffer_mib;
  int root = 0;
  int rank = 0;
  bool in_place = false;
  bool verify = false;
  bool simulate = false;
  bool all = false;
  std::string export_path;
  std::string svg_path;
  bool json = false;
};

/// `plait plan`. Returns the exit code.
int run_plan(const PlanOptions& options);

}  // namespace plait
