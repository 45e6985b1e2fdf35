#include "platform/verbs/owned.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <system_error>

#include "plait/error.hpp"
#include "platform/os/system_error.hpp"

namespace plait::verbs {

void throw_verbs_error(std::string_view action, int code) {
  rlimit limit{};
  if ((code == ENOMEM || code == EPERM) && ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
      limit.rlim_cur != RLIM_INFINITY) {
    throw Error(ErrorKind::system,
                fmt::format("cannot {}: {}; this process may pin only {} KiB, so raise `ulimit -l`",
                            action, std::generic_category().message(code), limit.rlim_cur / 1024));
  }
  throw_system_error(action, code);
}

}  // namespace plait::verbs
