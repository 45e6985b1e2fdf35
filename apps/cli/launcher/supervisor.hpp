#pragma once

#include <sys/types.h>

#include <csignal>

#include "apps/cli/launcher/job.hpp"
#include "apps/cli/launcher/rank_starter.hpp"

namespace plait {

/// The life of the supervisor, a fresh child of `launcher`: starts the ranks, waits until they have
/// all ended, one has failed or the launcher is gone, and ends every descendant that is left.
JobEnd supervise(const RankStarter& starter, pid_t launcher);

/// In the launcher: has the supervisor deliver a signal to each rank that did not get it already.
void relay_signal(pid_t supervisor, const siginfo_t& received);

/// The signal that carries the relayed ones. Block it before forking the supervisor.
inline int relay_carrier() { return SIGRTMIN; }

}  // namespace plait
