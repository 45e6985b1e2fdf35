#pragma once

namespace plait {

class Registry;

/// Chooses tile sizes, and knows the chips' profiles.
void add_tiling_service(Registry& registry);

}  // namespace plait
