#pragma once

#include <cstdint>

#include "apps/kit/conformance/check.hpp"
#include "plait/runtime.hpp"

namespace plait::kit {

enum class Scope : std::uint8_t { changed_parts, all_parts };

/// The conformance suite of each part that the options' plugins and extensions add or replace; or
/// of each that there is, but for RDMA. An actor that is added has no contract, and so no suite.
Checks conformance_checks(const RuntimeOptions& options, Scope scope = Scope::changed_parts);

}  // namespace plait::kit
