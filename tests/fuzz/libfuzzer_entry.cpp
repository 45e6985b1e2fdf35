// The build names the target.

#include <cstddef>
#include <cstdint>

#include "tests/fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  plait::fuzz::PLAIT_FUZZ_TARGET({reinterpret_cast<const char*>(data), size});
  return 0;
}
