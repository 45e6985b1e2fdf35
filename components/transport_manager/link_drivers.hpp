#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "bus/actor.hpp"
#include "interfaces/link_driver.hpp"

namespace plait {

/// The drivers that a runtime's endpoints share.
class LinkDrivers {
 public:
  explicit LinkDrivers(const Services& services);

  /// Throws if there is none of that kind.
  LinkDriver& of(LinkKind kind);

  /// Looks for a device the first time, and is empty if it found one.
  const std::string& why_no_rdma();

  /// Equal for ranks that can have same-process links.
  [[nodiscard]] const std::string& runtime_name() const { return runtime_name_; }

 private:
  const Services& services_;
  std::map<LinkKind, std::unique_ptr<LinkDriver>> drivers_;
  std::optional<std::string> why_no_rdma_;
  std::string runtime_name_;
};

}  // namespace plait
