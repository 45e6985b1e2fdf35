#pragma once

namespace plait {

class Registry;

/// Makes the in-order queues that the device threads serve.
void add_stream_manager(Registry& registry);

}  // namespace plait
