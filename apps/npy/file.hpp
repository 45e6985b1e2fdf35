#pragma once

// Reading and replacing files. Everything here throws `std::system_error`.

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

namespace plait::npy {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

/// `mode` is that of `std::fopen`.
File open_file(const std::filesystem::path& path, const char* mode);

/// The next `count` bytes, or fewer if the file ends. Memory follows what the file really holds, so
/// `count` may be the claim of a damaged header.
std::vector<std::byte> read_up_to(const File& file, std::size_t count);

/// Makes `parts` the content of `path`, completely or not at all. An existing file keeps its
/// permissions, and a link to it stays a link. A pipe or device is simply written to.
void replace_file(const std::filesystem::path& path,
                  std::initializer_list<std::span<const std::byte>> parts);

}  // namespace plait::npy
