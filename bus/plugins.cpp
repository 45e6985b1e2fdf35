#include "bus/plugins.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "bus/interface_version.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

void check_version(std::string_view who, std::string_view version) {
  if (version == PLAIT_INTERFACE_VERSION) return;
  throw Error(ErrorKind::invalid_argument,
              fmt::format("{} was built for the interface version {}, but this Plait has {}; build "
                          "it again against this Plait",
                          who, version, PLAIT_INTERFACE_VERSION));
}

}  // namespace

std::string interface_version() { return PLAIT_INTERFACE_VERSION; }

void load_plugin(Registry& registry, const std::string& path) {
  const auto refusal = [&](std::string_view cause) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("cannot load the plugin \"{}\": {}", path, cause));
  };
  // A full path, since the loader would look for a bare name everywhere but here.
  std::error_code error;
  const std::string file = std::filesystem::canonical(path, error);
  if (error) throw refusal(error.message());
  if (std::ranges::count(registry.origins(), file) > 0) return;

  // What it makes, exceptions too, can outlive the runtime.
  void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) throw refusal(::dlerror());
  const auto version =
      reinterpret_cast<const char* (*)()>(::dlsym(library, "plait_interface_version"));
  const auto change = reinterpret_cast<void (*)(Registry&)>(::dlsym(library, "plait_plugin"));
  ::dlclose(library);
  if (version == nullptr || change == nullptr)
    throw refusal("it has no PLAIT_PLUGIN(registry) { ... }, as <plait/plugin.hpp> defines it");
  check_version(fmt::format("the plugin \"{}\"", path), version());
  registry.extend(file, change);
}

void apply(Registry& registry, const Extension& extension) {
  check_version("the host's extension", extension.interface_version);
  registry.extend("host", extension.change);
}

}  // namespace plait
