#pragma once

#include <optional>
#include <string>
#include <vector>

namespace plait {

struct TileOptions {
  std::string op;
  std::vector<std::string> shapes;
  std::string types = "fp32";
  std::optional<int> axis;
  std::optional<int> cores;
  std::optional<std::string> buffer_bytes;
  std::string profile = "host";
  std::string strategy;
  bool json = false;
};

/// `plait tile`. Returns the exit code.
int run_tile(const TileOptions& options);

}  // namespace plait
