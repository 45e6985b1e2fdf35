#pragma once

#include <span>

#include "interfaces/graph/tiling.hpp"
#include "interfaces/schemas/tiling_service.capnp.h"

namespace plait {

void encode(const ChipProfile& profile, schema::ChipProfile::Builder into);
ChipProfile decode(schema::ChipProfile::Reader from);

void encode(const TilingQuestion& question, schema::TilingQuestion::Builder into);
TilingQuestion decode(schema::TilingQuestion::Reader from);

void encode(const Tiling& tiling, schema::Tiling::Builder into);
Tiling decode(schema::Tiling::Reader from);

/// A whole request.
void encode(const ChipProfile& profile, const std::string& strategy,
            std::span<const TilingQuestion> questions, schema::Tile::Builder into);

}  // namespace plait
