#include "bus/registry.hpp"

#include <fmt/format.h>

#include <vector>

#include "plait/error.hpp"

namespace plait {

void Registry::add(std::string_view name, Factory factory) {
  if (!factories_.emplace(name, std::move(factory)).second) {
    throw Error(ErrorKind::invalid_argument, fmt::format("there is already an actor \"{}\"", name));
  }
}

void Registry::replace(std::string_view name, Factory factory) {
  const auto found = factories_.find(name);
  if (found == factories_.end()) {
    std::vector<std::string_view> names;
    names.reserve(factories_.size());
    for (const auto& entry : factories_) names.push_back(entry.first);
    throw Error(ErrorKind::invalid_argument,
                fmt::format("there is no actor \"{}\" to replace; choose from {}", name,
                            fmt::join(names, ", ")));
  }
  found->second = std::move(factory);
}

}  // namespace plait
