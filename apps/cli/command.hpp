#pragma once

// CLI11 is slow to compile, so only main.cpp and the files of flags include it. Each command gets
// its options as a plain struct.

#include <functional>
#include <memory>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): the library's name.
class App;
}  // namespace CLI

namespace plait {

struct Command {
  const CLI::App* flags;
  /// Once they are parsed. Returns the exit code.
  std::function<int()> run;
};

/// A command whose flags `add` binds to the options that `run` takes.
template <class Options>
Command command_of(CLI::App& app, CLI::App* (*add)(CLI::App&, Options&),
                   int (*run)(const Options&)) {
  const auto options = std::make_shared<Options>();
  return {add(app, *options), [options, run] { return run(*options); }};
}

/// `bench`, `soak`, `plan` and `tune`.
void add_collective_commands(CLI::App& app, std::vector<Command>& commands);
/// `tile`, `run` and `opt`.
void add_graph_commands(CLI::App& app, std::vector<Command>& commands);
/// `info`, `check`, `messages` and `replay`.
void add_part_commands(CLI::App& app, std::vector<Command>& commands);

}  // namespace plait
