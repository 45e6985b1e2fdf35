#include "platform/devices/cuda/moves.hpp"

#include <algorithm>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::cuda {
namespace {

constexpr std::size_t move_threads = 256;
constexpr std::size_t move_blocks_per_multiprocessor = 32;

/// kernels/moves.cuh has the same struct.
struct MoveArgument {
  std::uint64_t count;
  std::uint32_t op;
  std::uint32_t divisor;
  std::uint32_t source_count;
  std::uint32_t destination_count;
  std::uint64_t misalignment = 0;
  std::array<const std::byte*, Moves::most_operands> operands = {};
};

std::string reduction_of(DataType type) {
  const TypeTraits& traits = traits_of(type);
  if (is_float(type)) {
    return fmt::format("reduce<moves::{}{}>", traits.kind == NumberKind::brain_float ? "Bf" : "Fp",
                       traits.bits);
  }
  constexpr std::array widths{"char", "short", "int", "long long"};
  const char* width = widths[std::countr_zero(size_of(type))];
  return fmt::format("reduce_wholes<{} {}, unsigned {}>", is_signed(type) ? "signed" : "unsigned",
                     width, traits.bits == 64 ? width : "int");
}

Source move_source(DataType type) {
  const std::string name = fmt::format("plait_reduce_{}", name_of(type));
  return {name, fmt::format("#include \"moves.cuh\"\n\n"
                            "extern \"C\" __global__ void {}(const moves::Move move) {{\n"
                            "  moves::{}(move);\n}}\n",
                            name, reduction_of(type))};
}

}  // namespace

void Moves::check(DataType type, Op op, const Move& move) {
  ir::require(!is_bitwise(op) || !is_float(type), "\"{}\" takes integers, not {}", name_of(op),
              name_of(type));
  ir::require(move.source_count + move.destination_count <= most_operands,
              "a move on the card has at most {} sources and destinations", most_operands);
}

const Function& Moves::function_for(DataType type) {
  Compiled& compiled = compiled_[static_cast<std::size_t>(type)];
  if (compiled.is_ready) return compiled.function;
  const std::scoped_lock lock(compiled.mutex);
  if (!compiled.is_ready) compiled.function = compiler_.compile(move_source(type)).get();
  compiled.is_ready = true;
  return compiled.function;
}

void Moves::put(StreamHandle stream, DataType type, Op op, const Move& move) {
  if (move.bytes == 0) return;
  const std::span sources(move.sources, move.source_count);
  const std::span destinations(move.destinations, move.destination_count);
  const Card::Scope scope(card_);
  if (sources.size() == 1) {
    for (const std::byte* to : destinations) {
      if (to != sources[0]) scope->copy(address_of(to), address_of(sources[0]), move.bytes, stream);
    }
    return;
  }
  MoveArgument argument{.count = move.bytes / size_of(type),
                        .op = static_cast<std::uint32_t>(op),
                        .divisor = move.divisor,
                        .source_count = move.source_count,
                        .destination_count = move.destination_count};
  std::ranges::copy(destinations, std::ranges::copy(sources, argument.operands.begin()).out);
  for (const std::byte* operand : argument.operands)
    argument.misalignment |= address_of(operand) % 16;
  const std::size_t blocks = std::min(((move.bytes - 1) / (16 * move_threads)) + 1,
                                      card_.multiprocessors * move_blocks_per_multiprocessor);
  function_for(type).launch(blocks, move_threads, std::as_bytes(std::span(&argument, 1)), stream);
}

}  // namespace plait::cuda
