#include "apps/cli/graph/tile.hpp"

#include <fmt/format.h>

#include "apps/cli/failure.hpp"
#include "apps/cli/json_line.hpp"
#include "apps/cli/sizes.hpp"
#include "apps/library/access.hpp"
#include "apps/library/runtime_core.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/tiling_encoding.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/host/text.hpp"

namespace plait {
namespace {

using ir::describe;
using Kind = TilingQuestion::Kind;

struct Operator {
  Kind kind;
  ElementwiseTraits traits;
};

/// `min` and `max` are elementwise unless there is an axis.
Operator find_operator(const std::string& name, bool has_axis) {
  std::vector<Operator> known{{Kind::matmul, {"matmul", 2}}};
  for (const ElementwiseTraits& traits : elementwise_traits)
    known.push_back({Kind::broadcast, traits});
  for (const std::string_view fold : {"sum", "mean", "min", "max", "amax"})
    known.push_back({Kind::reduction, {fold, 1, fold == "mean"}});
  std::vector<std::string_view> names;
  for (const Operator& each : known) {
    if (each.traits.name == name && (each.kind == Kind::reduction) == has_axis) return each;
    if (std::ranges::count(names, each.traits.name) == 0) names.push_back(each.traits.name);
  }
  if (std::ranges::count(names, name) > 0)
    refuse(fmt::format("{} {} --axis", name, has_axis ? "takes no" : "needs an"));
  refuse(fmt::format("unknown operator \"{}\"; choose from {}", name, fmt::join(names, ", ")));
}

DataType type_of(const ElementwiseTraits& op, const std::string& list) {
  std::vector<DataType> types;
  const std::string plain = lower_case(without_spaces(list));
  for (const std::string_view name : split(plain, ',')) types.push_back(parse_type(name));
  if (types.size() != 1 && types.size() != op.inputs)
    refuse(fmt::format("--dtype has {} types; give one, or one for each input of {}", types.size(),
                       op.name));
  if (op.name == "where" && types.size() > 1) {
    if (types[0] != DataType::uint8)
      refuse(fmt::format("the condition is {}, not uint8", name_of(types[0])));
    types.erase(types.begin());
  }
  if (types[0] != types.back())
    refuse(fmt::format("the types {} and {} are mixed, but the inputs of {} need one type",
                       name_of(types[0]), name_of(types.back()), op.name));
  if ((op.floats_only && !is_float(types[0])) || (op.name == "matmul" && !ir::has_matmul(types[0])))
    refuse(fmt::format("{} takes {}, not {}", op.name,
                       op.floats_only ? "floats" : "fp32, fp16, bf16, int8, int16 and int32",
                       name_of(types[0])));
  return types[0];
}

TilingQuestion question_of(const TileOptions& options) {
  const auto [kind, op] = find_operator(lower_case(trimmed(options.op)), options.axis.has_value());
  if (options.shapes.size() != op.inputs)
    refuse(fmt::format("{} takes {} shape{}, not {}", op.name, op.inputs, op.inputs == 1 ? "" : "s",
                       options.shapes.size()));
  if (kind == Kind::matmul && options.buffer_bytes)
    refuse("--buffer-bytes is the vector buffer, which a matmul does not use; choose a --profile");
  TilingQuestion question{.kind = kind,
                          .type = type_of(op, options.types),
                          .shapes = {},
                          .buffers = static_cast<int>(op.inputs) + 1,
                          .axis = options.axis.value_or(0)};
  for (const std::string& shape : options.shapes) question.shapes.push_back(ir::parse_shape(shape));
  const auto rank = static_cast<int>(question.shapes[0].size());
  if (question.axis < 0 && question.axis >= -rank) question.axis += rank;
  return question;
}

ChipProfile profile_of(RuntimeCore& core, const TileOptions& options) {
  const Payload answer = core.ask<schema::FindProfile>(
      actors::tiling_service, [&](auto request) { request.setName(options.profile); });
  ChipProfile profile = decode(answer.as<schema::FindProfile::Reply>().getProfile());
  if (options.cores) profile.vector_cores = profile.cube_cores = *options.cores;
  if (options.buffer_bytes) {
    const std::size_t bytes = parse_bytes(*options.buffer_bytes);
    if (std::cmp_greater(bytes, ir::most_elements))
      refuse(fmt::format("--buffer-bytes is {}; the limit is {}", bytes, ir::most_elements));
    profile.capacity[static_cast<std::size_t>(ir::Space::ub)] = static_cast<std::int64_t>(bytes);
    // Or the cache would cap the buffer.
    if (profile.is_host()) profile.l2_cache_bytes = INT64_MAX;
  }
  return profile;
}

/// The work that is spread over the cores. One core takes all of a matmul's steps along K.
std::int64_t count_pieces(Kind kind, const Tiling& tiling) {
  if (kind != Kind::matmul) return ir::count_tiles(tiling.shape, tiling.tile);
  Shape result = tiling.shape;
  result[2] = 1;
  return ir::count_tiles(result, tiling.tile) * std::max<std::int64_t>(tiling.splits, 1);
}

void print_text(const TilingQuestion& question, const ChipProfile& profile, const Tiling& tiling) {
  const auto row = [](std::string_view title, const auto& value) {
    fmt::print("{:<11}{}\n", title, value);
  };
  const std::int64_t pieces = count_pieces(question.kind, tiling);
  row("profile", profile.name);
  row("type", name_of(question.type));
  row("shape", describe(tiling.shape) + (question.kind == Kind::matmul ? " (batch, M, K, N)" : ""));
  if (pieces > 0) {
    Shape last = tiling.shape;
    for (std::size_t axis = 0; axis < last.size(); ++axis)
      last[axis] = ((last[axis] - 1) % tiling.tile[axis]) + 1;
    row("tile",
        describe(tiling.tile) + (last == tiling.tile ? "" : ", the last " + describe(last)));
  }
  if (tiling.splits > 0) row("split-K", fmt::format("{} partial sums", tiling.splits));
  row("tiles", pieces);
  if (tiling.cores > 0) {
    const std::int64_t extra = pieces % tiling.cores;
    row("cores",
        fmt::format("{}, with {} each{}", tiling.cores, pieces / tiling.cores,
                    extra == 0 ? "" : fmt::format(", and one more for {} of them", extra)));
  }
  row("key", tiling.key);
  row("workspace", fmt::format("{} bytes", tiling.workspace_bytes));
  row("record", fmt::to_string(fmt::join(tiling.record, " ")));
}

}  // namespace

int run_tile(const TileOptions& options) {
  const TilingQuestion question = question_of(options);
  const Runtime runtime;
  RuntimeCore& core = *detail::Access::core(runtime);
  const ChipProfile profile = profile_of(core, options);
  const Payload answer = core.ask<schema::Tile>(actors::tiling_service, [&](auto request) {
    encode(profile, options.strategy, {&question, 1}, request);
  });
  const Tiling tiling = decode(answer.as<schema::Tile::Reply>().getTilings()[0]);
  if (options.json) {
    print_json_line({{"key", tiling.key},
                     {"workspace_bytes", tiling.workspace_bytes},
                     {"record", tiling.record},
                     {"shape", tiling.shape},
                     {"tile", tiling.tile},
                     {"tiles", count_pieces(question.kind, tiling)},
                     {"splits", tiling.splits},
                     {"cores", tiling.cores}});
  } else {
    print_text(question, profile, tiling);
  }
  return 0;
}

}  // namespace plait
