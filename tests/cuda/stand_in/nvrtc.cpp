// NVRTC's calls.

#include <cstdlib>
#include <cstring>
#include <future>
#include <set>

#include "tests/cuda/stand_in/calls.hpp"
#include "tests/cuda/stand_in/compilers.hpp"
#include "tests/cuda/stand_in/image.hpp"

namespace plait::stand_in {
namespace {

/// NVRTC_ERROR_INVALID_OPTION.
constexpr int invalid_option = 5;

struct Compilation {
  Program program;
  std::string log;
  std::string image;
};

std::string image_of(const Program& program) {
  require(program.architecture.starts_with("sm_"), invalid_option, "a cubin needs an sm_");
  require(knob("REFUSE_COMPILING") == 0, compilation_failed, "error: the stand-in is told to fail");
  auto real_check = std::async(std::launch::async, [&] {
    const char* real = std::getenv("PLAIT_STAND_IN_NVRTC");
    if (real == nullptr || *real == '\0') return;
    std::set architectures{program.architecture};
    if (knob("BOTH_ARCHITECTURES") != 0) architectures.insert({"sm_80", "sm_90a"});
    for (const std::string& architecture : architectures)
      check_with_real_nvrtc(program, architecture);
  });
  const int capability = std::stoi(program.architecture.substr(3));
  const std::string library = compile_for_host(program, capability);
  real_check.get();
  const ImageHeader header{.bytes = library.size(), .capability = capability};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + library;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

/// No real one has such a version, so a cache of compiled code keeps the two apart.
PLAIT_ENTRY int nvrtcVersion(int* major, int* minor) {
  *major = driver_version() / 1000;
  *minor = 1000 + static_cast<int>(std::hash<std::string>()(describe_host_compiler()) % 1000000000);
  return 0;
}

PLAIT_ENTRY int nvrtcCreateProgram(Compilation** made, const char* text, const char* name,
                                   int header_count, const char* const* header_texts,
                                   const char* const* header_names) {
  *made = new Compilation;
  Program& program = (*made)->program;
  program.name = name;
  program.text = text;
  for (int i = 0; i < header_count; ++i) program.headers[header_names[i]] = header_texts[i];
  return 0;
}

PLAIT_ENTRY int nvrtcDestroyProgram(Compilation** compilation) {
  delete *compilation;
  *compilation = nullptr;
  return 0;
}

PLAIT_ENTRY int nvrtcCompileProgram(Compilation* compilation, int count,
                                    const char* const* options) {
  count_call(__func__);
  Program& program = compilation->program;
  for (int i = 0; i < count; ++i) {
    const std::string option = options[i];
    if (option.starts_with("--gpu-architecture=")) {
      program.architecture = option.substr(option.find('=') + 1);
    } else {
      program.other_options.push_back(option);
    }
  }
  try {
    compilation->image = image_of(program);
    return 0;
  } catch (const Refusal& refusal) {
    compilation->log = refusal.reason;
    return refusal.code;
  }
}

PLAIT_ENTRY int nvrtcGetProgramLogSize(Compilation* compilation, std::size_t* size) {
  *size = compilation->log.size() + 1;
  return 0;
}

PLAIT_ENTRY int nvrtcGetProgramLog(Compilation* compilation, char* log) {
  std::memcpy(log, compilation->log.c_str(), compilation->log.size() + 1);
  return 0;
}

PLAIT_ENTRY int nvrtcGetCUBINSize(Compilation* compilation, std::size_t* size) {
  *size = compilation->image.size();
  return 0;
}

PLAIT_ENTRY int nvrtcGetCUBIN(Compilation* compilation, char* image) {
  compilation->image.copy(image, compilation->image.size());
  return 0;
}

// NOLINTEND(readability-identifier-naming)

}  // namespace plait::stand_in
