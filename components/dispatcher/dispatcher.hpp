#pragma once

namespace plait {

class Registry;

/// Turns a kind of call into an executable: it gets the plan, has the links opened, and binds them.
void add_dispatcher(Registry& registry);

}  // namespace plait
