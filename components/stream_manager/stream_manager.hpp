#pragma once

namespace plait {

class Registry;

/// Makes streams and each communicator's order of calls, and reports the calls that are in trouble.
void add_stream_manager(Registry& registry);

}  // namespace plait
