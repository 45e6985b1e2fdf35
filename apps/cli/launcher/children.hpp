#pragma once

// This process's children. Only direct children are ever signalled: their ids cannot pass to a
// stranger before we reap them. Deeper descendants become children as their parents end.

#include <sys/types.h>

#include <span>
#include <vector>

namespace plait {

/// From now on a descendant that loses its parent becomes a child of this process.
void adopt_orphans();

/// The children, those that have ended and are not yet reaped included.
std::vector<pid_t> list_children();

/// Kills and reaps one generation after another, except for the `spared` children and those that
/// we may not signal.
void kill_descendants(std::span<const pid_t> spared = {});

}  // namespace plait
