#pragma once

#include "apps/kit/conformance/check.hpp"
#include "interfaces/collective/link_driver.hpp"

namespace plait::kit {

/// What every link must do, on two ends in this process.
Checks link_suite(const LinkType& type);

}  // namespace plait::kit
