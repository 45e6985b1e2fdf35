#include "apps/npy/npy.hpp"

// A .npy file is six magic bytes, two of version, the header's length in little-endian (two bytes
// in version 1, then four), the header, and the elements.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "apps/npy/header.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "plait/error.hpp"
#include "platform/os/file.hpp"

namespace plait::npy {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_header_bytes = 1 << 20;
constexpr std::size_t data_alignment = 64;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::vector<std::byte> read_exactly(const File& file, std::size_t count, std::string_view part) {
  std::vector<std::byte> bytes = read_up_to(file, count);
  if (bytes.size() < count) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("it is truncated: only {} of the {} bytes of its {} are there",
                            bytes.size(), count, part));
  }
  return bytes;
}

void read_magic(const File& file) {
  const std::vector<std::byte> bytes = read_up_to(file, magic.size());
  const std::string_view start = as_text(bytes);
  if (start == magic) return;
  const char* reason = "it is not a .npy file, as numpy.save writes them";
  if (start.empty()) reason = "it is empty";
  if (start.starts_with("PK")) {
    reason = "it is a zip archive, such as .npz; unzip it, or save one array with numpy.save";
  }
  throw Error(ErrorKind::invalid_argument, reason);
}

Header read_header(const File& file, Booleans booleans) {
  read_magic(file);
  const std::vector<std::byte> version = read_exactly(file, 2, "version");
  const int major = std::to_integer<int>(version[0]);
  const int minor = std::to_integer<int>(version[1]);
  if (major < 1 || major > 3 || minor != 0) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("its format is {}.{}, not 1.0, 2.0 or 3.0", major, minor));
  }
  const std::vector<std::byte> digits = read_exactly(file, major == 1 ? 2 : 4, "header's length");
  std::size_t length = 0;
  for (std::size_t i = 0; i < digits.size(); ++i) {
    length |= std::to_integer<std::size_t>(digits[i]) << (8 * i);
  }
  if (length > max_header_bytes) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("its header has {} bytes; the limit is {}", length, max_header_bytes));
  }
  return parse_header(as_text(read_exactly(file, length, "header")), booleans);
}

void swap_byte_order(Array& array) {
  const std::size_t width = size_of(array.type);
  for (std::size_t offset = 0; offset < array.bytes.size(); offset += width) {
    std::ranges::reverse(std::span(array.bytes).subspan(offset, width));
  }
}

/// Walks the elements in C order, where the last index moves fastest, and fetches each from its
/// place in Fortran order, where the first does.
void reorder_from_fortran(Array& array) {
  const Shape& shape = array.shape;
  const std::size_t width = size_of(array.type);
  std::vector<std::size_t> strides{width};
  for (const std::size_t extent : shape) strides.push_back(strides.back() * extent);

  std::vector<std::byte> reordered(array.bytes.size());
  std::vector<std::size_t> index(shape.size());
  for (std::size_t to = 0, from = 0; to < reordered.size(); to += width) {
    std::memcpy(&reordered[to], &array.bytes[from], width);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis + 1];
      index[axis] = 0;
    }
  }
  array.bytes = std::move(reordered);
}

/// All that precedes the elements.
std::string format_preamble(const Array& array) {
  std::string header = format_header(array.type, array.shape);
  const std::size_t unpadded = magic.size() + 4 + header.size() + 1;
  header.append(-unpadded % data_alignment, ' ') += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size() & 0xff),
                                       static_cast<char>(header.size() >> 8)};
  return std::string(magic) + version_and_length + header;
}

}  // namespace

std::string describe(const Array& array) {
  return fmt::format("{} {}", name_of(array.type), format_shape(array.shape));
}

Array read(const std::filesystem::path& path, Booleans booleans) {
  return naming_file("read", path, [&] {
    const File file = open_file(path, "rbe");
    const Header header = read_header(file, booleans);
    Array array{header.type, header.shape,
                read_exactly(file, data_bytes(header.type, header.shape), "data")};
    if (header.holds_booleans) {
      for (std::byte& truth : array.bytes) truth = std::min(truth, std::byte{1});
    }
    if (header.swapped) swap_byte_order(array);
    if (header.fortran_order) reorder_from_fortran(array);
    return array;
  });
}

void write(const std::filesystem::path& path, const Array& array) {
  naming_file("write", path, [&] {
    const std::size_t expected = data_bytes(array.type, array.shape);
    if (array.bytes.size() != expected) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("{} takes {} bytes, but the array has {}", describe(array), expected,
                              array.bytes.size()));
    }
    const std::string preamble = format_preamble(array);
    replace_file(path, {std::as_bytes(std::span(preamble)), array.bytes});
  });
}

}  // namespace plait::npy
