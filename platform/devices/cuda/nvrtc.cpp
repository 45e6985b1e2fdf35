#include "platform/devices/cuda/nvrtc.hpp"

#include <fmt/format.h>
#include <kj/common.h>

#include <vector>

#include "plait/error.hpp"
#include "platform/devices/cuda/driver.hpp"
#include "platform/devices/cuda/kernel_headers.hpp"
#include "platform/devices/cuda/libraries.hpp"

namespace plait::cuda {
namespace {

constexpr std::size_t most_log_bytes = 4000;

struct Nvrtc {
  Library library = open_toolkit_library("nvrtc", "cuda-nvrtc", driver().version);
#define PLAIT_NVRTC_CALL(name, symbol, ...) \
  int (*name)(__VA_ARGS__) = library.find<int(__VA_ARGS__)>(#symbol);
  PLAIT_NVRTC_CALLS(PLAIT_NVRTC_CALL)
#undef PLAIT_NVRTC_CALL
};

const Nvrtc& nvrtc() {
  static const Nvrtc loaded;
  return loaded;
}

std::vector<std::string> options_for(int capability) {
  // Only sm_90a has the products of four warps. As on the CPU, no multiply is fused with an add.
  return {fmt::format("--gpu-architecture=sm_{}{}", capability, capability == 90 ? "a" : ""),
          "--std=c++17", "--fmad=false", "--device-as-default-execution-space"};
}

}  // namespace

std::string compile_source(const Source& source, int capability) {
  const Nvrtc& calls = nvrtc();
  NvrtcProgram program = nullptr;
  int status = calls.create(&program, source.text.c_str(), (source.name + ".cu").c_str(),
                            header_names.size(), header_texts.data(), header_names.data());
  const auto destroy = kj::defer([&] { calls.destroy(&program); });
  const std::vector<std::string> options = options_for(capability);
  std::vector<const char*> pointers;
  pointers.reserve(options.size());
  for (const std::string& option : options) pointers.push_back(option.c_str());
  if (status == 0) status = calls.compile(program, std::ssize(pointers), pointers.data());
  const auto read = [&](auto size_of, auto text_of) {
    std::size_t size = 0;
    size_of(program, &size);
    std::string text(size, '\0');
    if (size > 0) text_of(program, text.data());
    return text;
  };
  if (status == 0) return read(calls.code_size, calls.code);
  const std::string log = read(calls.log_size, calls.log);
  throw Error(
      ErrorKind::system,
      fmt::format("NVRTC cannot compile the kernel {} for sm_{} (error {}): {}", source.name,
                  capability, status, log.substr(0, std::min(log.find('\0'), most_log_bytes))));
}

std::string describe_compilation(const Source& source, int capability) {
  int major = 0;
  int minor = 0;
  nvrtc().version(&major, &minor);
  return fmt::format("{}.{}\n{}\n{}\n{}", major, minor, fmt::join(options_for(capability), " "),
                     fmt::join(header_texts, "\n"), source.text);
}

}  // namespace plait::cuda
