#include "tests/support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace plait {
namespace {

constexpr int patience_ms = 180'000;

void require(bool success, const char* what) {
  if (!success) throw std::system_error(errno, std::generic_category(), what);
}

void close_once(int& descriptor) {
  if (descriptor >= 0) close(std::exchange(descriptor, -1));
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Ours, with each of `additions` in place of a variable of the same name.
std::vector<std::string> environment_with(const std::vector<std::string>& additions) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  for (const std::string& addition : additions) {
    const std::string name = addition.substr(0, addition.find('=') + 1);
    std::erase_if(variables, [&](const std::string& old) { return old.starts_with(name); });
    variables.push_back(addition);
  }
  return variables;
}

/// The descriptors and attributes of a child.
class Spawner {
 public:
  Spawner() {
    posix_spawn_file_actions_init(&actions_);
    posix_spawnattr_init(&attributes_);
    // A test runner in the background passes SIGINT down ignored.
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes_, &all);
    posix_spawnattr_setflags(&attributes_, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
  }
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  ~Spawner() {
    for (const int end : child_ends_) close(end);
    posix_spawnattr_destroy(&attributes_);
    posix_spawn_file_actions_destroy(&actions_);
  }

  /// Our end of a pipe that is the child's `descriptor`.
  int pipe_for(int descriptor) {
    std::array<int, 2> ends{};
    require(pipe2(ends.data(), O_CLOEXEC) == 0, "pipe");
    if (descriptor == STDIN_FILENO) std::swap(ends[0], ends[1]);
    posix_spawn_file_actions_adddup2(&actions_, ends[1], descriptor);
    child_ends_.push_back(ends[1]);
    return ends[0];
  }

  /// Our end of the child's standard input, which opening makes its controlling terminal.
  int terminal() {
    const int ours = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    require(ours >= 0 && unlockpt(ours) == 0, "terminal");
    posix_spawn_file_actions_addopen(&actions_, STDIN_FILENO, ptsname(ours), O_RDWR, 0);
    return ours;
  }

  pid_t spawn(std::vector<std::string> command, std::vector<std::string> environment) const {
    pid_t id = -1;
    errno = posix_spawnp(&id, command.front().c_str(), &actions_, &attributes_,
                         pointers_to(command).data(), pointers_to(environment).data());
    require(errno == 0, command.front().c_str());
    return id;
  }

 private:
  posix_spawn_file_actions_t actions_{};
  posix_spawnattr_t attributes_{};
  std::vector<int> child_ends_;
};

}  // namespace

Process::Process(std::vector<std::string> command, const ProcessOptions& options)
    : terminal_(options.terminal) {
  Spawner spawner;
  input_ = terminal_ ? spawner.terminal() : spawner.pipe_for(STDIN_FILENO);
  outputs_ = {spawner.pipe_for(STDOUT_FILENO), spawner.pipe_for(STDERR_FILENO)};
  id_ = spawner.spawn(std::move(command), environment_with(options.variables));
}

Process::~Process() {
  if (id_ > 0) {
    kill(-id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }
  close_once(input_);
  for (int& output : outputs_) close_once(output);
}

void Process::write(std::string_view text) const {
  require(::write(input_, text.data(), text.size()) == std::ssize(text), "write");
}

bool Process::read_more() {
  if (outputs_[0] < 0 && outputs_[1] < 0) return false;
  std::array<pollfd, 2> ready{{{outputs_[0], POLLIN, 0}, {outputs_[1], POLLIN, 0}}};
  if (poll(ready.data(), ready.size(), patience_ms) == 0) {
    throw std::runtime_error("the process hangs, having printed:\n" + result_.output +
                             result_.errors);
  }
  for (std::size_t which = 0; which < ready.size(); ++which) {
    if (ready[which].revents == 0) continue;
    std::array<char, 4096> chunk{};
    const ssize_t bytes = read(outputs_[which], chunk.data(), chunk.size());
    if (bytes > 0) {
      (which == 0 ? result_.output : result_.errors).append(chunk.data(), bytes);
    } else {
      close_once(outputs_[which]);
    }
  }
  return true;
}

std::string Process::read_line() {
  while (result_.output.find('\n') == std::string::npos) {
    if (!read_more()) throw std::runtime_error("no more lines; errors:\n" + result_.errors);
  }
  std::string line = result_.output.substr(0, result_.output.find('\n'));
  result_.output.erase(0, line.size() + 1);
  return line;
}

ProcessResult Process::finish() {
  if (!terminal_) close_once(input_);
  while (read_more()) {
  }
  int status = 0;
  require(id_ > 0 && waitpid(std::exchange(id_, -1), &status, 0) > 0, "waitpid");
  result_.exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  return result_;
}

std::vector<std::string> plait_command(std::vector<std::string> arguments) {
  const char* path = std::getenv("PLAIT_CLI");
  if (path == nullptr) throw std::runtime_error("set PLAIT_CLI to the path of plait");
  arguments.insert(arguments.begin(), path);
  return arguments;
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

}  // namespace plait
