#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <fstream>

#include "tests/cuda/stand_in/calls.hpp"
#include "tests/cuda/stand_in/compilers.hpp"
#include "tests/cuda/stand_in/image.hpp"

namespace plait::stand_in {
namespace {

/// The file that the variable names.
const char* real_nvrtc_path() { return std::getenv("PLAIT_STAND_IN_NVRTC"); }

void* open_real_nvrtc() {
  void* library = ::dlopen(real_nvrtc_path(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    throw Refusal{compilation_failed, fmt::format("PLAIT_STAND_IN_NVRTC: {}", ::dlerror())};
  const auto folder = std::filesystem::absolute(real_nvrtc_path()).parent_path();
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with("libnvrtc-builtins.so."))
      ::dlopen(entry.path().c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  return library;
}

template <class... Arguments>
int call_real(const char* symbol, Arguments... arguments) {
  static void* const library = open_real_nvrtc();
  return reinterpret_cast<int (*)(Arguments...)>(::dlsym(library, symbol))(arguments...);
}

}  // namespace

void check_with_real_nvrtc(const Program& program, const std::string& architecture) {
  const std::string target = "--gpu-architecture=" + architecture;
  std::vector<const char*> options{target.c_str()};
  for (const std::string& option : program.other_options) options.push_back(option.c_str());
  const std::filesystem::path mark =
      scratch_path().parent_path() /
      digest_of(program, fmt::format("{} {}", real_nvrtc_path(), fmt::join(options, " ")));
  if (std::filesystem::exists(mark)) return;
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : program.headers) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  void* real = nullptr;
  call_real("nvrtcCreateProgram", &real, program.text.c_str(), program.name.c_str(),
            static_cast<int>(names.size()), texts.data(), names.data());
  const int status =
      call_real("nvrtcCompileProgram", real, static_cast<int>(options.size()), options.data());
  std::size_t size = 0;
  call_real("nvrtcGetProgramLogSize", real, &size);
  std::string log(size, '\0');
  call_real("nvrtcGetProgramLog", real, log.data());
  call_real("nvrtcDestroyProgram", &real);
  if (status != 0)
    throw Refusal{status, fmt::format("the real NVRTC fails for {}:\n{}", architecture, log)};
  const std::ofstream passed(mark);
}

}  // namespace plait::stand_in
