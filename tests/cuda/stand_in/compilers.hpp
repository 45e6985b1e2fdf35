#pragma once

// Both keep their results on disk, for all processes, and throw a `Refusal` with the
// compiler's log.

#include <map>
#include <string>
#include <vector>

namespace plait::stand_in {

/// NVRTC_ERROR_COMPILATION.
constexpr int compilation_failed = 6;

struct Program {
  /// The kernel's, and `.cu`.
  std::string name;
  std::string text;
  std::map<std::string, std::string> headers;
  /// As in `sm_90a`.
  std::string architecture;
  std::vector<std::string> other_options;
};

/// Returns a shared library.
std::string compile_for_host(const Program& program, int capability);
/// All that its result depends on, but for the program.
const std::string& describe_host_compiler();

void check_with_real_nvrtc(const Program& program, const std::string& architecture);

/// A file's name for the program and all else that a result depends on.
std::string digest_of(const Program& program, const std::string& rest);

}  // namespace plait::stand_in
