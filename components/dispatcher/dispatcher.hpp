#pragma once

#include <memory>

namespace plait {

class Actor;
class Context;

/// Turns a kind of call into an executable: it gets the plan, has the links opened, and binds them.
std::unique_ptr<Actor> make_dispatcher(Context& context);

}  // namespace plait
