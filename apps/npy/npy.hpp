#pragma once

// NumPy's .npy files, of the eleven types that NumPy and Plait share: all of Plait's but bf16.
//
// Limits: an array has at most 64 dimensions, as in NumPy, and a header at most 1 MiB. The whole
// array is held in memory, and twice while one in Fortran order is read.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "plait/buffer.hpp"

namespace plait::npy {

/// The extent of each dimension. A scalar has none.
using Shape = std::vector<std::size_t>;

/// Elements in C order and in this machine's byte order.
struct Array {
  DataType type = DataType::fp32;
  Shape shape;
  std::vector<std::byte> bytes;

  [[nodiscard]] std::size_t count() const { return bytes.size() / size_of(type); }
  [[nodiscard]] Buffer buffer() { return {bytes.data(), count(), type}; }
};

/// The type and the shape, as in `fp32 (3, 4)`.
std::string describe(const Array& array);

/// As uint8 they are 0 and 1, whichever byte the file has for true.
enum class Booleans : std::uint8_t { refused, as_uint8 };

/// Reads a file or pipe of format 1.0, 2.0 or 3.0, in either element order and either byte order.
/// Like `numpy.load`, it reads the first array and ignores what follows. Throws an `Error` that
/// names the file.
Array read(const std::filesystem::path& path, Booleans booleans = Booleans::refused);

/// Writes format 1.0. An existing file is replaced only once the new one is complete. Throws an
/// `Error` that names the file.
void write(const std::filesystem::path& path, const Array& array);

}  // namespace plait::npy
