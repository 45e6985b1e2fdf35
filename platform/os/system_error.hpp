#pragma once

#include <cerrno>
#include <string_view>
#include <system_error>

namespace plait {

/// Throws "cannot `action`: the cause", with advice where the cause has a usual remedy.
[[noreturn]] void throw_system_error(std::string_view action, int code = errno);

/// For a caller that knows better what the action was, and adds that to the bare cause.
inline void check_errno(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

}  // namespace plait
