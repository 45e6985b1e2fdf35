#pragma once

#include <cstdint>
#include <filesystem>

namespace plait::stand_in {

/// In place of a cubin: this, and then a shared library for the host.
struct ImageHeader {
  static constexpr std::uint64_t own_mark = 0x6e692d646e617473;

  std::uint64_t mark = own_mark;
  std::uint64_t bytes = 0;
  std::int64_t capability = 0;
};

/// The stand-in's own file.
const std::filesystem::path& library_path();
/// A name that nobody else uses, in the folder of compiled kernels.
std::filesystem::path scratch_path();

}  // namespace plait::stand_in
