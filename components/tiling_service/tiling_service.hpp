#pragma once

#include <memory>

namespace plait {

class Actor;
class Context;

/// Chooses tile sizes, and knows the chips' profiles.
std::unique_ptr<Actor> make_tiling_service(Context& context);

}  // namespace plait
