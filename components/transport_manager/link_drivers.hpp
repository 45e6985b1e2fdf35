#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bus/actor.hpp"
#include "interfaces/collective/link_driver.hpp"

namespace plait {

std::vector<LinkType> builtin_links();

/// That of Plait's own link of this kind, in the registry.
std::string link_name(LinkKind kind);

/// The drivers that a runtime's endpoints share.
class LinkDrivers {
 public:
  explicit LinkDrivers(const Services& services);

  /// From a rank to itself.
  [[nodiscard]] std::unique_ptr<Link> loop_link(const LinkShape& shape) const;

  /// Makes the driver of the registry's link the first time.
  LinkDriver& of(const std::string& link);

  /// Looks for a device the first time, and is empty if it found one.
  const std::string& why_no_rdma();

  /// Equal for ranks that can have same-process links.
  [[nodiscard]] const std::string& runtime_name() const { return runtime_name_; }

 private:
  const Services& services_;
  std::map<std::string, std::unique_ptr<LinkDriver>> drivers_;
  std::optional<std::string> why_no_rdma_;
  std::string runtime_name_;
};

}  // namespace plait
