#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "bus/shelf.hpp"

namespace plait {

class Actor;
class Algorithm;
class Context;
struct DeviceType;
struct LinkType;
struct Operator;
struct Pass;
struct TilingStrategy;

/// All the parts that a runtime is made of, by name. It is fixed once the runtime starts.
///
/// `add` throws if the name is taken, and `replace` if it is not. `replace` returns the former
/// part, for a new one that builds on it.
class Registry {
 public:
  using Factory = std::function<std::unique_ptr<Actor>(Context&)>;

  void add(std::string_view name, Factory actor);
  Factory replace(std::string_view name, Factory actor);

  /// One that is added runs only where the setting `ALGO` names it.
  void add(std::shared_ptr<const Algorithm> algorithm);
  std::shared_ptr<const Algorithm> replace(std::shared_ptr<const Algorithm> algorithm);

  void add(const Pass& pass);
  Pass replace(const Pass& pass);

  void add(const TilingStrategy& strategy);
  TilingStrategy replace(const TilingStrategy& strategy);

  void add(const LinkType& link);
  LinkType replace(const LinkType& link);

  void add(const Operator& added);
  Operator replace(const Operator& successor);

  void add(const DeviceType& device);
  DeviceType replace(const DeviceType& device);

  /// Has `change` make its changes in the name of `origin`, which its errors then start with.
  void extend(const std::string& origin, const std::function<void(Registry&)>& change);
  /// Those of `extend`, in order.
  [[nodiscard]] const std::vector<std::string>& origins() const { return origins_; }

  /// For a test that runs some of them, beside mocks.
  [[nodiscard]] Registry without_actors() const;

  [[nodiscard]] const auto& actors() const { return actors_; }
  [[nodiscard]] const auto& algorithms() const { return algorithms_; }
  [[nodiscard]] const auto& passes() const { return passes_; }
  [[nodiscard]] const auto& strategies() const { return strategies_; }
  [[nodiscard]] const auto& links() const { return links_; }
  [[nodiscard]] const auto& operators() const { return operators_; }
  [[nodiscard]] std::vector<std::shared_ptr<const Operator>> all_operators() const;
  [[nodiscard]] const auto& devices() const { return devices_; }

 private:
  std::vector<std::string> origins_;
  std::string origin_;
  Shelf<Factory> actors_{"actor"};
  Shelf<std::shared_ptr<const Algorithm>> algorithms_{"algorithm"};
  Shelf<std::shared_ptr<const Pass>> passes_{"pass"};
  Shelf<std::shared_ptr<const TilingStrategy>> strategies_{"strategy"};
  Shelf<std::shared_ptr<const LinkType>> links_{"link"};
  Shelf<std::shared_ptr<const Operator>> operators_{"operator"};
  Shelf<std::shared_ptr<const DeviceType>> devices_{"device"};
};

}  // namespace plait
