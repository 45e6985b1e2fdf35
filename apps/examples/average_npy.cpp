// Averages one .npy file from each rank, element by element, as numpy.mean(arrays, axis=0) does:
// floats keep their type, and integers give float64. Rank 0 writes the result.
//
//   plait launch --ranks 2 -- average_npy mean.npy a.npy b.npy
//   plait launch --ranks 8 -- average_npy mean.npy 'weights_{rank}.npy'

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <exception>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "apps/npy/npy.hpp"
#include "plait/plait.hpp"
#include "platform/os/file_uses.hpp"

namespace {

using plait::Communicator;
using plait::DataType;
using plait::npy::Array;

constexpr std::string_view usage =
    "usage: average_npy OUTPUT INPUT...\n"
    "Give one input for each rank, or one pattern in which {rank} stands for the rank.";

/// A failure that all ranks know of.
struct SharedFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Every rank's text, in rank order.
std::vector<std::string> gather_texts(Communicator& world, const std::string& own) {
  const std::array own_length{own.size()};
  std::vector<std::size_t> lengths(world.size());
  world.all_gather(own_length, lengths);
  std::string joined(std::reduce(lengths.begin(), lengths.end()), '\0');
  world.all_gather_v(own, joined, {lengths});

  std::vector<std::string> texts;
  for (std::size_t start = 0; const std::size_t length : lengths) {
    texts.push_back(joined.substr(start, length));
    start += length;
  }
  return texts;
}

/// Runs a local step. If it throws on any rank, this throws on all, so that none is left waiting.
template <class Step>
void all_or_none(Communicator& world, Step step) {
  std::string own;
  try {
    step();
  } catch (const std::exception& error) {
    own = fmt::format("rank {}: {}", world.rank(), error.what());
  }
  std::string failures;
  for (const std::string& failure : gather_texts(world, own)) {
    if (!failure.empty()) failures += (failures.empty() ? "" : "; ") + failure;
  }
  if (!failures.empty()) throw SharedFailure(failures);
}

std::string input_of(int rank, int ranks, std::span<char*> inputs) {
  constexpr std::string_view placeholder = "{rank}";
  std::string path = inputs[0];
  if (inputs.size() == 1 && path.find(placeholder) != std::string::npos) {
    for (std::size_t at = 0; (at = path.find(placeholder, at)) != std::string::npos;) {
      path.replace(at, placeholder.size(), std::to_string(rank));
    }
    return path;
  }
  if (std::ssize(inputs) != ranks) {
    throw SharedFailure(fmt::format("{} input(s) for {} rank(s)\n{}", inputs.size(), ranks, usage));
  }
  return inputs[rank];
}

void require_agreement(Communicator& world, const std::string& path, const Array& array) {
  const std::vector<std::string> paths = gather_texts(world, path);
  const std::vector<std::string> forms = gather_texts(world, describe(array));
  std::string others;
  for (int rank = 1; rank < world.size(); ++rank) {
    if (forms[rank] != forms[0]) others += fmt::format(", \"{}\" is {}", paths[rank], forms[rank]);
  }
  if (!others.empty()) {
    throw SharedFailure(fmt::format("the inputs differ in type or shape: \"{}\" is {}{}", paths[0],
                                    forms[0], others));
  }
}

template <class Integer>
void convert_if_holding(DataType type, Array& array) {
  if (array.type != type) return;
  std::vector<std::byte> converted(array.count() * sizeof(double));
  for (std::size_t i = 0; i < array.count(); ++i) {
    Integer integer = 0;
    std::memcpy(&integer, &array.bytes[i * sizeof integer], sizeof integer);
    const auto real = static_cast<double>(integer);
    std::memcpy(&converted[i * sizeof real], &real, sizeof real);
  }
  array.type = DataType::fp64;
  array.bytes = std::move(converted);
}

void convert_integers_to_fp64(Array& array) {
  convert_if_holding<std::int8_t>(DataType::int8, array);
  convert_if_holding<std::int16_t>(DataType::int16, array);
  convert_if_holding<std::int32_t>(DataType::int32, array);
  convert_if_holding<std::int64_t>(DataType::int64, array);
  convert_if_holding<std::uint8_t>(DataType::uint8, array);
  convert_if_holding<std::uint16_t>(DataType::uint16, array);
  convert_if_holding<std::uint32_t>(DataType::uint32, array);
  convert_if_holding<std::uint64_t>(DataType::uint64, array);
}

void average(Communicator& world, const std::string& output, std::span<char*> inputs) {
  const std::string path = input_of(world.rank(), world.size(), inputs);
  Array array;
  all_or_none(world, [&] {
    plait::FileUses files;
    files.reads("the input", path);
    files.writes("the output", output);
    array = plait::npy::read(path);
  });
  require_agreement(world, path, array);
  all_or_none(world, [&] { convert_integers_to_fp64(array); });

  world.all_reduce(array.buffer(), array.buffer(), plait::Op::avg);

  all_or_none(world, [&] {
    if (world.rank() != 0) return;
    plait::npy::write(output, array);
    fmt::print(stderr, "wrote {}: {}, averaged over {} rank(s)\n", output, describe(array),
               world.size());
  });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::span arguments(argv, argc);
  if (argc < 3) {
    const bool asked = argc == 2 && std::string_view(arguments[1]) == "--help";
    fmt::print(asked ? stdout : stderr, "{}\n", usage);
    return asked ? 0 : 2;
  }
  const plait::Runtime runtime;
  auto world = Communicator::from_environment(runtime);
  try {
    average(world, arguments[1], arguments.subspan(2));
  } catch (const SharedFailure& failure) {
    fmt::print(stderr, "average_npy on rank {}: {}\n", world.rank(), failure.what());
    world.barrier();  // A launcher stops all ranks when one fails, so let each have its say first.
    return 1;
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "average_npy: {}\n", error.what());
  return 1;
}
