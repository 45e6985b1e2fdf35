#include "platform/os/system_error.hpp"

#include <fmt/format.h>

#include <system_error>

#include "plait/error.hpp"

namespace plait {

void throw_system_error(std::string_view action, int code) {
  const std::string_view advice = code == EMFILE ? "; raise the limit with `ulimit -n`" : "";
  throw Error(ErrorKind::system, fmt::format("cannot {}: {}{}", action,
                                             std::generic_category().message(code), advice));
}

}  // namespace plait
