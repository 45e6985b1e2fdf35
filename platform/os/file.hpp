#pragma once

// Reading and replacing files. A failure is a `std::system_error`, until `naming_file` meets it.

#include <fmt/core.h>

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <new>
#include <span>
#include <string_view>
#include <system_error>
#include <vector>

#include "plait/error.hpp"

namespace plait {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

/// `mode` is that of `std::fopen`.
File open_file(const std::filesystem::path& path, const char* mode);

/// The next `count` bytes, or fewer if the file ends. Memory follows what the file really holds, so
/// `count` may be the claim of a damaged header.
std::vector<std::byte> read_up_to(const File& file, std::size_t count);

void write_all(int descriptor, std::span<const std::byte> bytes);

/// Makes `parts` the content of `path`, completely or not at all. An existing file keeps its
/// permissions, and a link to it stays a link. A pipe, a device or a descriptor such as /dev/stdout
/// is simply written to.
void replace_file(const std::filesystem::path& path,
                  std::initializer_list<std::span<const std::byte>> parts);

/// The same for a text, but a failure is an `Error` that names the file.
void write_text_file(const std::filesystem::path& path, std::string_view text);

/// Throws that error now, if the file's folder or permissions would lead to it later.
void check_replaceable(const std::filesystem::path& path);

/// Runs `action`, and turns each way in which it fails into an `Error` that names the file.
template <class Action>
auto naming_file(std::string_view verb, const std::filesystem::path& path, Action action) {
  const auto failure = [&](ErrorKind kind, std::string_view reason) {
    return Error(kind, fmt::format("cannot {} \"{}\": {}", verb, path.string(), reason));
  };
  try {
    return action();
  } catch (const Error& error) {
    throw failure(error.kind(), error.what());
  } catch (const std::system_error& error) {
    throw failure(ErrorKind::system, error.code().message());
  } catch (const std::bad_alloc&) {
    throw failure(ErrorKind::system, "it does not fit in memory");
  }
}

}  // namespace plait
