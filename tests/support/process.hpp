#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

struct ProcessOptions {
  /// Additions to the environment, as `NAME=value`.
  std::vector<std::string> variables = {};
  /// Makes standard input a new terminal, with the process in its foreground.
  bool terminal = false;
};

struct ProcessResult {
  /// As a shell reports it: 128 + signal for a process that was killed.
  int exit_code = 0;
  std::string output;
  std::string errors;
};

/// A program under test, in a session and process group of its own. A wait that lasts minutes
/// throws, so that a hang fails its test. Destruction kills the group if the process still runs.
class Process {
 public:
  explicit Process(std::vector<std::string> command, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t id() const { return id_; }

  /// Writes a short text to standard input, or types it at the terminal.
  void write(std::string_view text) const;

  /// Waits for the next line of standard output, and takes it.
  std::string read_line();

  /// Closes standard input unless it is a terminal, and waits until the process has ended and no
  /// descendant holds its outputs open.
  ProcessResult finish();

 private:
  /// Waits for more of either output. False once both have ended.
  bool read_more();

  pid_t id_ = -1;
  bool terminal_;
  int input_ = -1;
  std::array<int, 2> outputs_{-1, -1};
  ProcessResult result_;
};

/// The command that runs the `plait` under test, whose path is in the variable PLAIT_CLI.
std::vector<std::string> plait_command(std::vector<std::string> arguments);

std::vector<std::string> lines_of(const std::string& text);

}  // namespace plait
