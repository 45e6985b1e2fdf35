#include "platform/os/cache_folder.hpp"

#include <sys/stat.h>

#include "platform/os/variables.hpp"

namespace plait {

std::filesystem::path make_cache_folder(std::string_view name) {
  namespace fs = std::filesystem;
  fs::path root;
  if (const auto own = variable("PLAIT_CACHE")) {
    root = *own;
  } else if (const auto shared = variable("XDG_CACHE_HOME")) {
    root = fs::path(*shared) / "plait";
  } else if (const auto home = variable("HOME")) {
    root = fs::path(*home) / ".cache" / "plait";
  }
  if (root.empty()) return root;
  std::error_code refused;
  fs::create_directories(root, refused);
  fs::path folder = fs::absolute(root / name, refused);
  ::mkdir(folder.c_str(), S_IRWXU);
  return folder;
}

}  // namespace plait
