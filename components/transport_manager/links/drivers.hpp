#pragma once

#include <memory>

#include "interfaces/collective/link_driver.hpp"

namespace plait {

/// Between ranks of one runtime.
std::unique_ptr<LinkDriver> same_process_driver(const LinkServices& services);
/// Between runtimes that reach each other's Unix sockets.
std::unique_ptr<LinkDriver> shared_memory_driver(const LinkServices& services);
std::unique_ptr<LinkDriver> tcp_driver(const LinkServices& services);

/// From a rank to itself.
std::unique_ptr<Link> make_loop_link(const LinkShape& shape, const LinkServices& services);

}  // namespace plait
