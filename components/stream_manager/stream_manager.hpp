#pragma once

#include <memory>

namespace plait {

class Actor;
class Context;

/// Makes the in-order queues that the device threads serve.
std::unique_ptr<Actor> make_stream_manager(Context& context);

}  // namespace plait
