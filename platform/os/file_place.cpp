#include "platform/os/file_place.hpp"

#include <cerrno>
#include <string>
#include <system_error>

#include "platform/os/system_error.hpp"

namespace plait {

FilePlace place_of(const std::filesystem::path& name) {
  constexpr int most_links = 40;  // As in the kernel.
  std::filesystem::path path = name;
  for (int links = 0; links <= most_links; ++links) {
    if (!is_symlink(path)) return {path};
    if (std::error_code no_proc; equivalent(folder_of(path), "/proc/self/fd", no_proc))
      return {path, std::stoi(path.filename())};
    path = path.parent_path() / read_symlink(path);
  }
  throw std::system_error(ELOOP, std::generic_category());
}

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::optional<struct stat> status_at(const std::filesystem::path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0) return status;
  check_errno(errno == ENOENT);
  return std::nullopt;
}

}  // namespace plait
