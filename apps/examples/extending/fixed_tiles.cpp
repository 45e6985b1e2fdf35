// A plugin that replaces a whole component: a tiling service whose tiles have one size, whatever
// the caches. It answers the two requests of interfaces/schemas/tiling_service.capnp.
//
//     plait tile matmul 512x512 512x512 --plugin ./libfixed_tiles.so

#include <algorithm>
#include <plait/actor.hpp>

namespace {

using plait::Shape;
using plait::Tiling;
using plait::TilingQuestion;
namespace ir = plait::ir;
namespace schema = plait::schema;

constexpr std::int64_t cube_side = 96;
constexpr std::int64_t row_length = 4096;

Tiling tile_matmul(const TilingQuestion& question) {
  const Shape& left = question.shapes.at(0);
  const Shape& right = question.shapes.at(1);
  const Shape batch =
      ir::broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  return {.shape = {ir::volume_of(batch), left.end()[-2], left.back(), right.back()},
          .tile = {1, cube_side, cube_side, cube_side},
          .inputs = question.shapes};
}

/// A tile is a piece of one row.
Tiling tile_rows(const TilingQuestion& question) {
  Tiling tiling{.shape = question.keeps_axes ? Shape{} : Shape{1}, .tile = {}};
  for (const Shape& shape : question.shapes) tiling.shape = ir::broadcast(tiling.shape, shape);
  for (const Shape& shape : question.shapes)
    tiling.inputs.push_back(ir::padded(shape, tiling.shape.size()));
  tiling.tile.assign(tiling.shape.size(), 1);
  if (!tiling.tile.empty()) tiling.tile.back() = question.whole_rows ? INT64_MAX : row_length;
  return tiling;
}

Tiling tile(const TilingQuestion& question) {
  Tiling tiling =
      question.kind == TilingQuestion::Kind::matmul ? tile_matmul(question) : tile_rows(question);
  for (std::size_t axis = 0; axis < tiling.tile.size(); ++axis)
    tiling.tile[axis] = std::max<std::int64_t>(std::min(tiling.tile[axis], tiling.shape[axis]), 1);
  return tiling;
}

class FixedTiles final : public plait::Actor {
 public:
  explicit FixedTiles(plait::Context& context) : host_(context.services().device.profile()) {
    context.answer<schema::FindProfile>([this](auto request, const plait::Responder& responder) {
      if (request.getName() != "host") ir::refuse("fixed tiles are for the profile host alone");
      responder.reply<schema::FindProfile::Reply>(
          [&](auto reply) { encode(profile(request.getHostCores()), reply.initProfile()); });
    });
    context.answer<schema::Tile>([](auto request, const plait::Responder& responder) {
      const auto questions = request.getQuestions();
      responder.reply<schema::Tile::Reply>([&](auto reply) {
        auto tilings = reply.initTilings(questions.size());
        for (unsigned i = 0; i < questions.size(); ++i)
          encode(tile(plait::decode(questions[i])), tilings[i]);
      });
    });
  }

 private:
  [[nodiscard]] plait::ChipProfile profile(int threads) const {
    const int cores = threads > 0 ? threads : host_.cores;
    plait::ChipProfile profile{.name = "host",
                               .vector_cores = cores,
                               .cube_cores = cores,
                               .l1_cache_bytes = static_cast<std::int64_t>(host_.l1_bytes),
                               .l2_cache_bytes = static_cast<std::int64_t>(host_.l2_bytes)};
    profile.capacity.fill(std::int64_t{1} << 26U);
    return profile;
  }

  plait::DeviceProfile host_;
};

}  // namespace

PLAIT_PLUGIN(registry) {
  registry.replace(plait::actors::tiling_service,
                   [](plait::Context& context) { return std::make_unique<FixedTiles>(context); });
}
