#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "apps/kit/conformance/move_reference.hpp"
#include "platform/devices/cpu/kernels/move.hpp"
#include "tests/platform/guarded_memory.hpp"

namespace plait {
namespace {

using reference::Bits;
using Column = std::vector<Bits>;  ///< The elements of one buffer.

struct Layout {
  std::uint32_t destinations = 1;
  std::size_t misalignment = 0;  ///< Of the first destination; each other buffer has its own.
  bool streaming = false;
  bool in_place = false;  ///< The last source is the first destination.
};

/// Asking the CPU is slow in a virtual machine.
const std::vector<SimdTarget>& targets() {
  static const std::vector<SimdTarget> all = simd_targets();
  return all;
}

struct Reduction {
  DataType type;
  Op op;

  friend std::ostream& operator<<(std::ostream& out, Reduction reduction) {
    return out << name_of(reduction.type) << '_' << name_of(reduction.op);
  }
};

std::vector<Reduction> reductions(DataType first_type, DataType last_type) {
  std::vector<Reduction> all;
  for (auto index = static_cast<int>(first_type); index <= static_cast<int>(last_type); ++index) {
    const auto type = static_cast<DataType>(index);
    for (const std::string_view name : op_names) {
      const Op op = parse_op(name);
      if (!is_float(type) || !is_bitwise(op)) all.push_back({type, op});
    }
  }
  return all;
}

class EachReduction : public testing::TestWithParam<Reduction> {
 protected:
  /// Zeros, ones, extremes, subnormals, infinities, and quiet and signalling NaNs, with both signs.
  [[nodiscard]] Column special_values() const {
    Column values{0, 1, 2, 3, sign - 2, sign - 1};
    if (is_float(type)) {
      for (const Bits bits : {least_normal() - 1, least_normal(), one(), one() + 1, infinity() - 1,
                              infinity(), infinity() + 1, infinity() + least_normal() / 2}) {
        values.push_back(bits);
      }
    }
    for (const Bits bits : Column(values)) values.push_back(bits | sign);
    return values;
  }

  /// Floats are near ±1 and integers are odd, so that a long product still depends on them all.
  std::vector<Column> random_sources(std::size_t sources, std::size_t count) {
    std::vector<Column> columns(sources, Column(count));
    for (Column& column : columns) {
      for (Bits& bits : column) {
        bits = random() & (sign | (sign - 1));
        if (is_float(type)) {
          bits = (bits & sign) | (one() - least_normal() + bits % (2 * least_normal()));
        } else if (op == Op::prod) {
          bits |= 1U;
        }
      }
    }
    return columns;
  }

  /// Runs the kernel of every target, and compares all that it could have changed.
  void check(const std::vector<Column>& columns, Layout layout = {}) const {
    const auto source_count = static_cast<std::uint32_t>(columns.size());
    const std::size_t count = columns[0].size();
    // Not the source count, to show that the kernel does not assume it.
    const std::uint32_t divisor = source_count + count % 2;
    Column results(count);
    Column row(source_count);
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t source = 0; source < source_count; ++source)
        row[source] = columns[source][i];
      results[i] = reference::reduce(type, op, row, divisor);
    }
    Guarded expected(results, width, 0);

    std::vector<Guarded> inputs;
    std::vector<const std::byte*> sources;
    sources.reserve(source_count);
    for (const Column& column : columns) {
      sources.push_back(inputs.emplace_back(column, width, 5 * inputs.size()).data());
    }
    std::vector<Guarded> outputs;
    std::vector<std::byte*> destinations;
    destinations.reserve(layout.destinations);
    for (std::size_t i = 0; i < layout.destinations; ++i) {
      destinations.push_back(
          outputs.emplace_back(results, width, layout.misalignment + 3 * i).data());
    }
    if (layout.in_place) sources.back() = destinations[0];

    for (const SimdTarget& target : targets()) {
      for (Guarded& output : outputs) output.erase();
      if (layout.in_place) outputs[0].assign(inputs.back());
      target.move_kernel(type, op)({sources.data(), destinations.data(), source_count,
                                    layout.destinations, count * width, divisor, layout.streaming});
      for (Guarded& output : outputs) {
        ASSERT_TRUE(output.equals(expected))
            << target.name << ": " << source_count << " sources of " << count << " elements, "
            << layout.destinations << " destinations, misalignment " << layout.misalignment << "; "
            << first_difference(output.data(), results);
      }
    }
    for (std::size_t source = 0; source < source_count; ++source) {
      ASSERT_EQ(first_difference(inputs[source].data(), columns[source]), "") << "source changed";
    }
  }

  const DataType type = GetParam().type;
  const Op op = GetParam().op;
  const std::size_t width = size_of(type);
  const Bits sign = Bits{1} << (8 * width - 1);
  std::mt19937_64 random{width};

 private:
  [[nodiscard]] Bits least_normal() const {
    const int half_bits = type == DataType::fp16 ? 10 : 7;
    return Bits{1} << (width == 8 ? 52 : width == 4 ? 23 : half_bits);
  }
  [[nodiscard]] Bits infinity() const { return sign - least_normal(); }
  [[nodiscard]] Bits one() const { return sign / 2 - least_normal(); }

  [[nodiscard]] std::string first_difference(const std::byte* actual, const Column& wanted) const {
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      Bits bits = 0;
      std::memcpy(&bits, actual + i * width, width);
      if (bits != wanted[i])
        return fmt::format("element {} is {:#x}, not {:#x}", i, bits, wanted[i]);
    }
    return "";
  }
};

TEST_P(EachReduction, MatchesTheReferenceAtShortLengths) {
  for (std::size_t count = 0; count * width <= 600; count += count < 34 ? 1 : count / 5) {
    check(random_sources(1 + count % 3, count), {.misalignment = count});
    check(random_sources(2, count), {.destinations = 2, .in_place = count % 2 == 0});
  }
}

TEST_P(EachReduction, MatchesTheReferenceWhenLongAndMisalignedOrStreamingOrInPlace) {
  for (std::size_t sources = 1; sources <= 3; ++sources) {
    for (std::uint32_t variant = 0; variant < 8; ++variant) {
      check(random_sources(sources, 2048 / width + random() % 99),
            {.destinations = 1 + variant % 3,
             .misalignment = variant < 4 ? width * (random() % 64) : 1 + 2 * (random() % 32),
             .streaming = variant % 2 == 1,
             .in_place = variant % 4 >= 2});
    }
  }
}

TEST_P(EachReduction, TakesManySourcesAndDestinations) {
  check(random_sources(9, 300 / width), {.destinations = 17});
  check(random_sources(1, 300 / width), {.destinations = 17});
  if (width >= 4) check(random_sources(2000, 280 / width));
  // A narrow accumulator would overflow.
  check(std::vector(300, Column(280 / width, sign - 1)));
}

TEST_P(EachReduction, SpecialValuesGiveTheSameBitsInBlocksAndEdges) {
  std::vector<Column> pairs(2);
  for (const Bits a : special_values()) {
    for (const Bits b : special_values()) {
      pairs[0].push_back(a);
      pairs[1].push_back(b);
      if (is_float(type)) check({Column(16 / width + 1, a), Column(16 / width + 1, b)});
    }
  }
  check(pairs);
  check({pairs[0]});
  check({pairs[0], pairs[1], Column(pairs[0].rbegin(), pairs[0].rend())});
}

TEST_P(EachReduction, TouchesNothingBeyondEitherEnd) {
  FencedPage input;
  FencedPage output;
  input.protect(PROT_READ);
  for (const SimdTarget& target : targets()) {
    for (std::size_t bytes = 0; bytes < 2400; bytes += width * (1 + bytes / 64 * 2)) {
      const std::array<const std::byte*, 3> sources{input.end() - bytes, input.begin(),
                                                    input.end() - bytes};
      for (std::byte* destination : {output.begin(), output.end() - bytes}) {
        for (const std::uint32_t count : {1, 3}) {
          target.move_kernel(
              type, op)({sources.data(), &destination, count, 1, bytes, count, bytes % 3 == 0});
        }
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Move, EachReduction,
                         testing::ValuesIn(reductions(DataType::int8, DataType::fp64)),
                         testing::PrintToStringParamName());

class EachHalfReduction : public EachReduction {};

TEST_P(EachHalfReduction, RoundsEveryValueToNearestEven) {
  Column all(65536);
  std::iota(all.begin(), all.end(), 0);
  Column shuffled = all;
  std::shuffle(shuffled.begin(), shuffled.end(), random);
  check({all, shuffled});
  // Values of about one size make ties, cancellations and subnormals common.
  Column nearby = all;
  for (Bits& bits : nearby) bits ^= random() & 0x81FFU;
  check({all, nearby});
}

INSTANTIATE_TEST_SUITE_P(Move, EachHalfReduction,
                         testing::ValuesIn(reductions(DataType::fp16, DataType::bf16)),
                         testing::PrintToStringParamName());

TEST(MoveReference, AgreesWithKnownRoundings) {
  EXPECT_EQ(reference::bf16.encode(1.0078F), 0x3F81U);
  EXPECT_EQ(reference::bf16.encode(1.0F + 0x1p-8F), 0x3F80U);
  EXPECT_EQ(reference::fp16.encode(65519.0F), 0x7BFFU);
  EXPECT_EQ(reference::fp16.encode(65520.0F), 0x7C00U);
  EXPECT_EQ(reference::fp16.encode(-0x1.8p-24F), 0x8002U);
  EXPECT_EQ(reference::fp16.decode(0x3555), 0x1.554p-2F);
}

TEST(MoveKernel, ACopyOntoItselfWritesNothing) {
  FencedPage read_only;
  FencedPage other;
  read_only.protect(PROT_READ);
  const std::array destinations{read_only.begin(), other.begin()};
  for (const SimdTarget& target : targets()) {
    for (const std::size_t bytes : {1, 16, 100, 3000}) {
      for (const std::uint32_t count : {1, 2}) {
        target.move_kernel(DataType::uint8, Op::sum)(
            {destinations.data(), destinations.data(), 1, count, bytes, 1, true});
      }
    }
  }
}

TEST(MoveKernel, AnEmptyMoveAcceptsNullBuffers) {
  const std::array<std::byte*, 2> none{};
  for (const auto [type, op] : reductions(DataType::int8, DataType::fp64)) {
    for (const std::uint32_t count : {1, 2})
      move_kernel(type, op)({none.data(), none.data(), count, count});
  }
}

TEST(MoveKernel, FloatsHaveNoBitwiseKernel) {
  for (const DataType type : {DataType::fp16, DataType::bf16, DataType::fp32, DataType::fp64}) {
    for (const Op op : {Op::bit_and, Op::bit_or, Op::bit_xor})
      EXPECT_EQ(move_kernel(type, op), nullptr);
  }
}

TEST(MoveKernel, TheBestTargetIsTheDefault) {
  EXPECT_EQ(simd_target(), targets().front().name);
  EXPECT_EQ(move_kernel(DataType::bf16, Op::sum),
            targets().front().move_kernel(DataType::bf16, Op::sum));
}

}  // namespace
}  // namespace plait
