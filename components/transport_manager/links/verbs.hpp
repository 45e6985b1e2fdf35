#pragma once

#include <memory>
#include <span>
#include <vector>

#include "interfaces/collective/link_driver.hpp"
#include "interfaces/host/network.hpp"

namespace plait {

/// RDMA over InfiniBand or RoCE. Throws an error that says why, if this machine cannot do it: of
/// kind `invalid_argument` if a setting is at fault, and of kind `system` otherwise.
std::unique_ptr<LinkDriver> verbs_driver(const LinkServices& services);

/// For each shape, something that keeps room under `ulimit -l` for such a link until it is dropped.
/// Throws if there is too little. A driver that is not Plait's needs none, and gets nulls.
std::vector<std::shared_ptr<const void>> reserve_pinning(LinkDriver& driver,
                                                         std::span<const LinkShape> shapes);

}  // namespace plait
