#include "bus/registry.hpp"

#include <fmt/format.h>

#include "interfaces/collective/algorithm.hpp"
#include "interfaces/collective/link_driver.hpp"
#include "interfaces/device/device.hpp"
#include "interfaces/graph/operator.hpp"
#include "interfaces/graph/pass.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

void require(bool holds, std::string_view kind, std::string_view name, std::string_view what) {
  if (holds) return;
  throw Error(ErrorKind::invalid_argument, fmt::format("the {} \"{}\" needs {}", kind, name, what));
}

Registry::Factory kept(std::string_view name, Registry::Factory actor) {
  require(actor != nullptr, "actor", name, "a factory");
  return actor;
}

std::string name_of(const std::shared_ptr<const Algorithm>& algorithm) {
  if (!algorithm) throw Error(ErrorKind::invalid_argument, "an algorithm is null");
  constexpr int most_ways = 64;
  require(algorithm->ways() >= 1 && algorithm->ways() <= most_ways, "algorithm", algorithm->name(),
          fmt::format("1 to {} ways", most_ways));
  return std::string(algorithm->name());
}

/// A pass only views its names, and those may not last.
std::shared_ptr<const Pass> kept(const Pass& pass) {
  require(pass.run != nullptr, "pass", pass.name, "a function to run");
  struct Owner {
    std::string name;
    std::string after;
    Pass pass;
  };
  const auto owner =
      std::make_shared<Owner>(Owner{std::string(pass.name), std::string(pass.after), pass});
  owner->pass.name = owner->name;
  owner->pass.after = owner->after;
  return {owner, &owner->pass};
}

std::shared_ptr<const TilingStrategy> kept(const TilingStrategy& strategy) {
  require(strategy.tile != nullptr, "strategy", strategy.name, "a function that tiles");
  return std::make_shared<TilingStrategy>(strategy);
}

std::shared_ptr<const LinkType> kept(const LinkType& link) {
  require(link.make_driver != nullptr, "link", link.name, "a function that makes its driver");
  return std::make_shared<LinkType>(link);
}

std::shared_ptr<const Operator> kept(const Operator& one) {
  require(one.infer != nullptr && one.reference != nullptr && one.lower != nullptr, "operator",
          one.name, "a shape rule, a reference and a lowering");
  require(!one.inputs.empty() &&
              std::ranges::all_of(one.writes,
                                  [&](std::size_t input) { return input < one.inputs.size(); }),
          "operator", one.name, "an input, and one for each that it writes");
  require(std::ranges::count(ir::kind_names, one.name) +
                  std::ranges::count(elementwise_traits, one.name, &ElementwiseTraits::name) ==
              0,
          "operator", one.name, "a name that no built-in operation has");
  return std::make_shared<Operator>(one);
}

std::shared_ptr<const DeviceType> kept(const DeviceType& device) {
  require(device.make != nullptr, "device", device.name, "a function that makes it");
  return std::make_shared<DeviceType>(device);
}

}  // namespace

void Registry::add(std::string_view name, Factory actor) {
  actors_.add(name, kept(name, std::move(actor)), origin_);
}

Registry::Factory Registry::replace(std::string_view name, Factory actor) {
  return actors_.replace(name, kept(name, std::move(actor)), origin_);
}

void Registry::add(std::shared_ptr<const Algorithm> algorithm) {
  const std::string name = name_of(algorithm);
  algorithms_.add(name, std::move(algorithm), origin_);
}

std::shared_ptr<const Algorithm> Registry::replace(std::shared_ptr<const Algorithm> algorithm) {
  const std::string name = name_of(algorithm);
  // Otherwise the planner would pass it over in silence, for a slower one.
  const Algorithm& former = *algorithms_[name];
  require(algorithm->family() == former.family(), "algorithm", name,
          fmt::format("the family \"{}\" of the one that it replaces", former.family()));
  require(
      !former.keeps_rank_order() || (algorithm->keeps_rank_order() && !algorithm->is_lossy()),
      "algorithm", name,
      "to keep rank order, and to say so in keeps_rank_order, as the one that it replaces does");
  return algorithms_.replace(name, std::move(algorithm), origin_);
}

void Registry::add(const Pass& pass) {
  if (!pass.after.empty()) static_cast<void>(passes_[pass.after]);
  passes_.add(pass.name, kept(pass), origin_);
}

Pass Registry::replace(const Pass& pass) {
  Pass successor = pass;
  successor.after = passes_[pass.name]->after;
  const std::shared_ptr<const Pass> owned = kept(successor);
  Pass former = *passes_.replace(pass.name, owned, origin_);
  former.name = owned->name;
  former.after = {};
  return former;
}

void Registry::add(const TilingStrategy& strategy) {
  strategies_.add(strategy.name, kept(strategy), origin_);
}

TilingStrategy Registry::replace(const TilingStrategy& strategy) {
  return *strategies_.replace(strategy.name, kept(strategy), origin_);
}

void Registry::add(const LinkType& link) {
  require(origin_.empty() || link.like == LinkKind::shared_memory || link.like == LinkKind::tcp,
          "link", link.name, "to be like shared_memory or like tcp");
  links_.add(link.name, kept(link), origin_);
}

LinkType Registry::replace(const LinkType& link) {
  LinkType successor = link;
  successor.like = links_[link.name]->like;
  return *links_.replace(link.name, kept(successor), origin_);
}

void Registry::add(const Operator& added) { operators_.add(added.name, kept(added), origin_); }

Operator Registry::replace(const Operator& successor) {
  return *operators_.replace(successor.name, kept(successor), origin_);
}

Operators Registry::all_operators() const {
  Operators all;
  for (const Label& label : operators_.labels()) all.push_back(operators_[label.name]);
  return all;
}

void Registry::add(const DeviceType& device) {
  constexpr std::size_t most_devices = std::size_t{1} << (8 * sizeof(DeviceId));
  require(devices_.labels().size() < most_devices, "device", device.name,
          fmt::format("an id, but all {} are taken", most_devices));
  devices_.add(device.name, kept(device), origin_);
}

DeviceType Registry::replace(const DeviceType& device) {
  return *devices_.replace(device.name, kept(device), origin_);
}

Registry Registry::without_actors() const {
  Registry rest = *this;
  rest.actors_ = Registry().actors_;
  return rest;
}

void Registry::extend(const std::string& origin, const std::function<void(Registry&)>& change) {
  const std::string outer = std::exchange(origin_, origin);
  try {
    change(*this);
  } catch (...) {
    origin_ = outer;
    throw Error(ErrorKind::invalid_argument, fmt::format("{}: {}", origin, current_error().what()));
  }
  origin_ = outer;
  origins_.push_back(origin);
}

}  // namespace plait
