#pragma once

#include "platform/os/file_uses.hpp"

namespace plait {

/// The files that every command uses: its own program, and those that variables name. A launcher
/// gives the number of its ranks, since each has a recording.
FileUses files_of_environment(int launched_ranks = 0);

/// Those, and the file that standard output may go to.
FileUses files_of_printing_command();

}  // namespace plait
