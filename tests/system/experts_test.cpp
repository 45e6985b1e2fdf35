// What only C++ can ask of dispatch and combine. tests/python/test_experts.py has the rest.

#include <hwy/targets.h>

#include <array>
#include <cmath>
#include <random>
#include <vector>

#include "interfaces/graph/elementwise.hpp"
#include "platform/devices/cpu/kernels/weighted_sum.hpp"
#include "tests/system/allocation_count.hpp"
#include "tests/system/harness.hpp"

namespace plait {
namespace {

constexpr std::size_t experts = 8;
constexpr std::size_t width = 3000;
constexpr std::size_t per_token = 2;

/// One rank's buffers. Rank r has 10 r tokens of small whole numbers, whose sums are exact.
struct Layer {
  static std::size_t tokens_of(int rank) { return 10 * static_cast<std::size_t>(rank); }
  static std::int32_t choice_of(int rank, std::size_t index) {
    return static_cast<std::int32_t>(((index * index) + rank) % (experts + 1)) - 1;
  }
  static float element_of(int rank, std::size_t index) {
    return static_cast<float>(((index * 7) + rank) % 1001);
  }

  explicit Layer(const Rank& self)
      : tokens(tokens_of(self.rank) * width),
        sums(tokens.size(), -1),
        expected_sums(tokens.size()),
        counts(experts / self.size),
        expected_counts(counts.size()) {
    for (std::size_t i = 0; i < tokens.size(); ++i) tokens[i] = element_of(self.rank, i);
    for (std::size_t i = 0; i < tokens_of(self.rank) * per_token; ++i) {
      choices.push_back(choice_of(self.rank, i));
      weights.push_back(static_cast<float>(i % 5));
      for (std::size_t at = i / per_token * width, end = at + width; at < end; ++at)
        expected_sums[at] += choices[i] < 0 ? 0 : weights[i] * tokens[at];
    }
    for (std::size_t own = 0; own < counts.size(); ++own) {
      for (int rank = 0; rank < self.size; ++rank)
        expect_rows(own, static_cast<int>((self.rank * counts.size()) + own), rank);
    }
    rows.resize(expected_rows.size());
  }

  void expect_rows(std::size_t own, int expert, int rank) {
    for (std::size_t i = 0; i < tokens_of(rank) * per_token; ++i) {
      if (choice_of(rank, i) != expert) continue;
      ++expected_counts[own];
      for (std::size_t at = 0; at < width; ++at)
        expected_rows.push_back(element_of(rank, (i / per_token * width) + at));
    }
  }

  [[nodiscard]] Routing routing() const { return {choices, per_token, experts, width}; }

  Event round_trip(Communicator& world, const CallOptions& how = {}) {
    world.dispatch(tokens, routing(), rows, counts, how);
    return world.combine(rows, routing(), weights, sums, how);
  }

  void check() const {
    EXPECT_EQ(counts, expected_counts);
    EXPECT_TRUE(rows == expected_rows);
    EXPECT_TRUE(sums == expected_sums);
  }

  std::vector<float> tokens, sums, expected_sums, weights, rows, expected_rows;
  std::vector<std::int32_t> choices;
  std::vector<std::int64_t> counts, expected_counts;
};

HOSTED_SUITE(Experts);

TEST_P(Experts, CallsOnAStreamMeetBlockingOnes) {
  run(4, [](Rank& self) {
    Layer layer(self);
    Stream stream(self.runtime);
    layer.round_trip(self.world, self.rank % 2 == 0 ? CallOptions(stream) : CallOptions()).wait();
    layer.check();
  });
}

TEST_P(Experts, APeerThatLeavesOrIsLateEndsTheCall) {
  run(2, [](Rank& self) {
    if (self.rank == 1) return self.leave();
    EXPECT_FAILS(peer_lost, "rank 1", Layer(self).round_trip(self.world));
  });
  run(2, [](Rank& self) {
    if (self.rank == 0) {
      EXPECT_FAILS(timeout, "dispatch #1 (tokens of 3000 fp32, 8 experts)",
                   Layer(self).round_trip(self.world, std::chrono::milliseconds(20)));
    }
    self.meet();
  });
}

TEST(ExpertCalls, ABadChoiceOnAStreamFailsTheGroupOnAllRanks) {
  run_job({.ranks = 2}, [](Rank& self) {
    Layer layer(self);
    if (self.rank == 1) layer.choices[5] = 8;
    Stream stream(self.runtime);
    EXPECT_FAILS(
        invalid_argument, "token 2 of rank 1 chose expert 8",
        self.world.dispatch(layer.tokens, layer.routing(), layer.rows, layer.counts, stream)
            .wait());
    EXPECT_FAILS(invalid_argument, "chose expert 8", self.world.barrier());
  });
}

TEST(ExpertCalls, ARepeatCallDoesNotAllocate) {
  run_job({.ranks = 4, .hosting = Hosting::processes}, [](Rank& self) {
    Layer layer(self);
    Stream stream(self.runtime);
    // The runtime's own threads allocate now and then, but not during every try.
    std::uint64_t least = UINT64_MAX;
    for (int attempt = 0; attempt < 20; ++attempt) {
      const std::uint64_t before = allocation_count();
      layer.round_trip(self.world);
      layer.round_trip(self.world, stream).wait();
      least = std::min(least, allocation_count() - before);
    }
    EXPECT_EQ(least, 0);
  });
}

TEST(ExpertCalls, BuffersMayBeInADevicesMemoryAndRowsMayComeFromAnAllocator) {
  run_job({.ranks = 4, .options = {.topology = "2x2"}}, [](Rank& self) {
    Layer layer(self);
    if (self.rank == 2) {
      layer.round_trip(self.world);
      return layer.check();
    }
    std::vector<DeviceMemory> memory;
    const auto on_device = [&](ConstBuffer host) {
      const std::size_t bytes = host.count * size_of(host.type);
      const Buffer copy =
          memory.emplace_back(self.runtime.allocate_on("reference", bytes)).buffer(host.type);
      self.runtime.copy(host, copy);
      return copy;
    };
    const Routing routing{on_device(layer.choices), per_token, experts, width};
    const Buffer rows = on_device(layer.rows);
    const Buffer counts = on_device(layer.counts);
    const Buffer sums = on_device(layer.sums);
    const auto allocate = [&](std::size_t count) {
      EXPECT_EQ(count * width, rows.count);
      return rows.data;
    };
    self.world.dispatch(on_device(layer.tokens), routing, allocate, counts);
    self.world.combine(rows, routing, layer.weights, sums);
    self.runtime.copy(rows, layer.rows);
    self.runtime.copy(counts, layer.counts);
    self.runtime.copy(sums, layer.sums);
    layer.check();
  });
}

/// Of two terms of random bits, at odd addresses.
void check_sums_of(DataType type) {
  constexpr std::size_t count = 200 + 13;
  const std::size_t bytes = size_of(type);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  std::vector<std::byte> elements(1 + (2 * count * bytes));
  for (std::byte& each : elements) each = static_cast<std::byte>(random());
  const std::array terms{WeightedTerm{&elements[1], 0.375},
                         WeightedTerm{&elements[1 + (count * bytes)], -1.25}};
  const WeightedSums kernels = weighted_sums(type);
  std::vector<std::byte> sums(count * kernels.sum_bytes);
  std::vector<std::byte> results(count * bytes);
  kernels.of_elements(terms, count, sums.data());
  kernels.of_sums(std::array{WeightedTerm{sums.data()}}, count, results.data());
  for (std::size_t i = 0; i < count; ++i) {
    const auto product = [&](const WeightedTerm& term) {
      return load(term.data + (i * bytes), type).real * term.weight;
    };
    const double sum = type == DataType::fp64 ? product(terms[0]) + product(terms[1])
                                              : static_cast<float>(product(terms[0])) +
                                                    static_cast<float>(product(terms[1]));
    std::array<std::byte, sizeof(double)> rounded{};
    store(rounded.data(), type, {.real = sum});
    const double expected = load(rounded.data(), type).real;
    const double actual = load(&results[i * bytes], type).real;
    EXPECT_TRUE(actual == expected || (std::isnan(actual) && std::isnan(expected)))
        << "element " << i << " is " << actual << ", not " << expected;
  }
}

TEST(WeightedSum, EveryInstructionSetRoundsAsPlainArithmeticDoes) {
  for (std::int64_t rest = hwy::SupportedTargets(); rest != 0; rest &= rest - 1) {
    hwy::SetSupportedTargetsForTest(rest);
    for (const DataType type : {DataType::fp16, DataType::bf16, DataType::fp32, DataType::fp64})
      check_sums_of(type);
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace plait
