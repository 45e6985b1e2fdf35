#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "tests/cuda/stand_in/calls.hpp"
#include "tests/cuda/stand_in/compilers.hpp"
#include "tests/cuda/stand_in/image.hpp"

namespace plait::stand_in {
namespace {

namespace fs = std::filesystem;

std::string text_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

std::vector<std::string> host_command() {
  std::vector<std::string> words{PLAIT_COMPILER, fmt::format("-O{}", knob("OPTIMIZATION"))};
  std::istringstream flags(
      "-std=c++17 -w -pipe -shared -fPIC -nostdinc -nostdlib -fvisibility=hidden -fno-exceptions "
      "-fno-rtti -fno-asynchronous-unwind-tables -fno-stack-protector -fno-strict-aliasing "
      "-fsigned-char -ffp-contract=off -fno-math-errno -fsanitize=kernel-address "
#if defined(__clang__) || __GNUC__ >= 12
      "-ftrivial-auto-var-init=pattern "
#endif
#ifdef __clang__
      "-mllvm -asan-instrumentation-with-call-threshold=0 -mllvm -asan-stack=0 "
      "-mllvm -asan-globals=0 "
#else
      "--param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0 "
      "--param=asan-globals=0 -fno-use-linker-plugin -fno-gnu-unique "
#endif
      "-Wl,--wrap=__asan_handle_no_return -include");
  for (std::string flag; flags >> flag;) words.push_back(flag);
  words.emplace_back(PLAIT_OWN_HEADERS "/built_ins.cuh");
  for (const char* size : {"1", "2", "4", "8", "16", "N"})
    words.push_back(
        fmt::format("-Wl,--wrap=__asan_load{0}_noabort,--wrap=__asan_store{0}_noabort", size));
  return words;
}

/// The first argument of `__launch_bounds__`.
std::string bound_on_threads(const std::string& text) {
  constexpr std::string_view mark = "__launch_bounds__(";
  const std::size_t at = text.find(mark);
  if (at == std::string::npos) return "1024";
  const std::size_t start = at + mark.size();
  return text.substr(start, text.find_first_of(",)", start) - start);
}

bool succeeds(std::vector<std::string> command, const fs::path& log) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  // Not what a test has preloaded, or set for the loader.
  const char* search = std::getenv("PATH");
  std::string path = fmt::format("PATH={}", search != nullptr ? search : "/usr/bin:/bin");
  std::array<char*, 2> environment{path.data(), nullptr};
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT,
                                     0600);
  pid_t child = 0;
  int status =
      ::posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environment.data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (status != 0) return false;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

}  // namespace

const std::string& describe_host_compiler() {
  static const auto& description = *new std::string(fmt::format(
      "{}\n{}{}{}", fmt::join(host_command(), " "), text_of(PLAIT_OWN_HEADERS "/built_ins.cuh"),
      text_of(PLAIT_OWN_HEADERS "/host_calls.hpp"), text_of(PLAIT_OWN_HEADERS "/machine.cuh")));
  return description;
}

std::string digest_of(const Program& program, const std::string& rest) {
  const std::hash<std::string> hash;
  std::string all = program.name + rest;
  for (const auto& [name, text] : program.headers) all.append(name).append(text);
  return fmt::format("{:016x}{:016x}", hash(all), hash(program.text));
}

std::string compile_for_host(const Program& program, int capability) {
  const fs::path folder = scratch_path();
  const fs::path kept =
      folder.parent_path() / digest_of(program, program.architecture + describe_host_compiler());
  if (fs::exists(kept)) return text_of(kept);
  fs::create_directory(folder);
  for (const auto& [name, text] : program.headers)
    std::ofstream(folder / name) << (name == "machine.cuh"
                                         ? text_of(PLAIT_OWN_HEADERS "/machine.cuh")
                                         : text);
  std::ofstream(folder / "kernel.cpp")
      << fmt::format("{}\nPLAIT_STAND_IN_KERNEL({}, {})\n", program.text,
                     fs::path(program.name).stem().string(), bound_on_threads(program.text));
  std::vector<std::string> command = host_command();
  command.insert(command.end(),
                 {fmt::format("-D__CUDA_ARCH__={}0", capability), "-I", folder,
                  folder / "kernel.cpp", library_path(), "-o", folder / "kernel.so"});
  if (!succeeds(std::move(command), folder / "log")) {
    throw Refusal{compilation_failed,
                  fmt::format("the stand-in's {} fails in {}:\n{}", PLAIT_COMPILER, folder.string(),
                              text_of(folder / "log"))};
  }
  fs::rename(folder / "kernel.so", kept);
  if (knob("KEEP_SOURCES") == 0) fs::remove_all(folder);
  return text_of(kept);
}

}  // namespace plait::stand_in
