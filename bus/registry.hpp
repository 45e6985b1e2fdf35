#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace plait {

class Actor;
class Context;

/// Which actor a bus starts under each name.
class Registry {
 public:
  using Factory = std::function<std::unique_ptr<Actor>(Context&)>;

  /// Throws if the name is taken.
  void add(std::string_view name, Factory factory);
  /// Throws if it is not, so that a misspelt name does not go unnoticed.
  void replace(std::string_view name, Factory factory);

  [[nodiscard]] const auto& factories() const { return factories_; }

 private:
  std::map<std::string, Factory, std::less<>> factories_;
};

}  // namespace plait
