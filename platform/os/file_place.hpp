#pragma once

// Where a name leads. A failure is a `std::system_error`.

#include <sys/stat.h>

#include <filesystem>
#include <optional>

namespace plait {

struct FilePlace {
  /// It is no symbolic link, and need not exist.
  std::filesystem::path path;
  /// Set if the name stands for one of this process's descriptors, as /dev/stdout does.
  std::optional<int> descriptor = {};
};

FilePlace place_of(const std::filesystem::path& name);

/// The folder that holds `path`, which is "." for a bare name.
std::filesystem::path folder_of(const std::filesystem::path& path);

/// What `stat` says, or nothing if there is no such file.
std::optional<struct stat> status_at(const std::filesystem::path& path);

}  // namespace plait
