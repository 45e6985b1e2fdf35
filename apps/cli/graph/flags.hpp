#pragma once

#include <functional>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): the library's name.
class App;
}  // namespace CLI

namespace plait {

struct GraphCommand {
  const CLI::App* flags;
  /// Once they are parsed. Returns the exit code.
  std::function<int()> run;
};

/// Adds `tile`, `run` and `opt`.
std::vector<GraphCommand> add_graph_commands(CLI::App& app);

}  // namespace plait
