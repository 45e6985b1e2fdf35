#pragma once

#include <cerrno>
#include <string_view>

namespace plait {

/// Throws "cannot `action`: the cause", with advice where the cause has a usual remedy.
[[noreturn]] void throw_system_error(std::string_view action, int code = errno);

}  // namespace plait
