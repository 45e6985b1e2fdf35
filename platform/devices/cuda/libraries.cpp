#include "platform/devices/cuda/libraries.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <vector>

#include "plait/error.hpp"
#include "platform/os/variables.hpp"

namespace plait::cuda {
namespace {

constexpr int oldest_release = 12;
constexpr int newest_release = 13;

std::set<std::filesystem::path> python_package_folders() {
  std::set<std::filesystem::path> folders;
  ::dl_iterate_phdr(
      [](dl_phdr_info* loaded, std::size_t /*size*/, void* into) {
        constexpr std::string_view mark = "-packages/";
        std::error_code ignored;
        const std::string path =
            *loaded->dlpi_name != '\0'
                ? loaded->dlpi_name
                : std::filesystem::read_symlink("/proc/self/exe", ignored).string();
        if (const std::size_t at = path.find(mark); at != std::string_view::npos)
          static_cast<decltype(folders)*>(into)->emplace(path.substr(0, at + mark.size()));
        return 0;
      },
      &folders);
  return folders;
}

/// NVRTC asks the loader for this library by its name alone.
void load_builtins_in(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().filename().string().starts_with("libnvrtc-builtins.so."))
      ::dlopen(entry.path().c_str(), RTLD_NOW | RTLD_LOCAL);
  }
}

}  // namespace

void* Library::address_of(const char* symbol) const {
  void* address = ::dlsym(handle_, symbol);
  if (address != nullptr) return address;
  throw Error(ErrorKind::system, fmt::format("{} is too old: it has no {}", title_, symbol));
}

Library open_toolkit_library(std::string_view stem, std::string_view package, int driver_version) {
  const int newest = std::min(driver_version / 1000, newest_release);
  std::string own_folder(package);
  std::ranges::replace(own_folder, '-', '_');
  for (int release = newest; release >= oldest_release; --release) {
    std::vector<std::filesystem::path> folders{""};
    for (const std::filesystem::path& packages : python_package_folders()) {
      folders.push_back(packages / "nvidia" / fmt::format("cu{}", release) / "lib");
      folders.push_back(packages / "nvidia" / own_folder / "lib");
    }
    folders.emplace_back(variable("CUDA_HOME").value_or("/usr/local/cuda") + "/lib64");
    const std::string file = fmt::format("lib{}.so.{}", stem, release);
    for (const std::filesystem::path& folder : folders) {
      void* handle = ::dlopen((folder / file).c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle == nullptr) continue;
      if (stem == "nvrtc") load_builtins_in(folder);
      return {handle, file};
    }
  }
  throw Error(ErrorKind::system,
              fmt::format("the device \"cuda\" needs lib{}.so.{}; install CUDA's toolkit and set "
                          "CUDA_HOME, or run: pip install nvidia-{}{}",
                          stem, newest, package, newest == oldest_release ? "-cu12" : ""));
}

}  // namespace plait::cuda
