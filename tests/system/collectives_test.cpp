#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "tests/system/collective_check.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::array algorithms{"mesh_one_shot", "mesh_two_shot", "ring"};
constexpr std::array float_types{DataType::fp16, DataType::bf16, DataType::fp32, DataType::fp64};
constexpr std::array reductions{Collective::all_reduce, Collective::reduce,
                                Collective::reduce_scatter, Collective::reduce_scatter_v};

/// With `buffer_mib = 1` and 3 or more ranks, this many int32 go round a link's ring of frames.
constexpr std::size_t many_segments = 40'009;

HOSTED_SUITE(Collectives);

TEST_P(Collectives, MatchTheReferenceOnOneToEightRanks) {
  for (int ranks = 1; ranks <= 8; ++ranks) {
    run(ranks, [](Rank& self) {
      for (const std::size_t count : {0, 1, 13, 1031})
        check_every_collective(self, {.count = count});
    });
  }
}

TEST_P(Collectives, MatchTheReferenceWithEachAlgorithmOverManySegments) {
  for (const char* algorithm : algorithms) {
    for (const int ranks : {2, 5}) {
      run(ranks, {.algorithm = algorithm, .buffer_mib = 1}, [&](Rank& self) {
        check(self, {.count = 100});
        EXPECT_THAT(self.world.last_algorithm(), HasSubstr(algorithm));
        for (const std::size_t count : Counts{0, 3, many_segments})
          check_every_collective(self, {.count = count});
      });
    }
  }
}

TEST_P(Collectives, MatchTheReferenceInEveryWayOfCopying) {
  // A contest tries them all within so many calls of one size.
  constexpr int calls = 45;
  run(3, [](Rank& self) {
    for (const Collective collective : {Collective::broadcast, Collective::all_gather}) {
      for (int call = 0; call < calls; ++call) {
        check(self, {.collective = collective,
                     .count = 17'001U + call,
                     .misalignment = static_cast<std::size_t>(call % 3)});
      }
    }
  });
}

TEST_P(Collectives, TakeUnalignedPointers) {
  run(3, [](Rank& self) {
    for (const DataType type : float_types) {
      check_every_collective(self, {.count = 517,
                                    .type = type,
                                    .misalignment = 1 + 2 * static_cast<std::size_t>(self.rank)});
    }
  });
}

TEST_P(Collectives, MixSharedAndPrivateBuffersInPlaceAndNotInOneCall) {
  for (const char* algorithm : algorithms) {
    run(3, {.algorithm = algorithm, .buffer_mib = 1}, [](Rank& self) {
      std::mt19937 agreed(self.size);
      std::mt19937 own(self.rank + 2);
      Stream stream(self.runtime);
      for (int round = 0; round < 8; ++round) {
        for (const Collective collective : collectives_with_data) {
          // In place, an uneven exchange needs symmetric counts, so all ranks choose alike.
          const bool uneven =
              collective == Collective::all_to_all_v || collective == Collective::all_to_all_vc;
          check(self, {.collective = collective,
                       .count = agreed() % many_segments,
                       .root = round % self.size,
                       .in_place = (uneven ? agreed : own)() % 2 == 0,
                       .shared_input = round < 2 || own() % 2 == 0,
                       .shared_output = round < 2 || own() % 2 == 0,
                       .misalignment = own() % 8,
                       .stream = own() % 2 == 0 ? &stream : nullptr});
        }
      }
    });
  }
}

TEST_P(Collectives, PutBlocksAtTheirOffsetsAndLeaveTheGaps) {
  run(2, [](Rank& self) {
    const int base = 10 * self.rank;
    const Counts counts{1, 2};
    const Counts offsets{4, 1};
    const std::vector input{base, base + 1, base + 2, base + 3, base + 4};
    std::vector own(counts[self.rank], -1);
    self.world.reduce_scatter_v(input, {counts, offsets}, own);
    std::vector all(6, -1);
    self.world.all_gather_v(own, all, {counts, offsets});
    EXPECT_THAT(all, ElementsAre(-1, 12, 14, -1, 18, -1));

    const Counts ones{1, 1};
    std::vector swapped(4, -1);
    self.world.all_to_all_v(input, {ones, offsets}, swapped, {ones, Counts{3, 0}});
    const int kept = static_cast<int>(offsets[self.rank]);
    EXPECT_THAT(swapped, ElementsAre(10 + kept, -1, -1, kept));
  });
}

TEST_P(Collectives, BarrierHoldsEveryRankUntilTheLastHasCome) {
  run(4, [](Rank& self) {
    Stream stream(self.runtime);
    for (int late = 0; late < self.size; ++late) {
      const Event early = self.rank == late ? Event() : self.world.barrier(stream);
      std::this_thread::sleep_for(10ms);
      EXPECT_EQ(early.poll(), self.rank == late);
      self.meet();
      if (self.rank == late) self.world.barrier();
      early.wait();
    }
  });
}

TEST_P(Collectives, ReduceEveryTypeWithEveryOperation) {
  for (const int ranks : {1, 2, 3}) {
    run(ranks, [](Rank& self) {
      for (int type = 0; type <= static_cast<int>(DataType::fp64); ++type) {
        for (int op = 0; op <= static_cast<int>(Op::bit_xor); ++op) {
          Case call{.count = 131, .type = static_cast<DataType>(type), .op = static_cast<Op>(op)};
          if (is_bitwise(call.op) && is_float(call.type)) continue;
          for (const Collective collective : reductions) {
            call.collective = collective;
            check(self, call);
          }
        }
      }
    });
  }
}

TEST(Reductions, MinAndMaxPassOnTheNanOfAnyRank) {
  const auto element = [](DataType type, int rank, std::size_t index) {
    const std::array nans{Bits{0x7E00}, Bits{0x7FC0}, Bits{0x7FC0} << 16U, Bits{0x7FF8} << 48U};
    return std::cmp_equal(index % 5, rank)
               ? nans[std::ranges::find(float_types, type) - float_types.begin()]
               : scattered_element(type, rank, index);
  };
  for (const char* algorithm : algorithms) {
    run_job({.ranks = 4, .options = {.algorithm = algorithm}}, [&](Rank& self) {
      for (const DataType type : float_types) {
        for (const Op op : {Op::min, Op::max})
          check(self, {.count = 203, .type = type, .op = op, .element = element});
      }
    });
  }
}

TEST(Reductions, AnIntegerAverageIsExactThoughItsSumOverflows) {
  for (const char* algorithm : algorithms) {
    run_job({.ranks = 7, .options = {.algorithm = algorithm}}, [](Rank& self) {
      for (const DataType type : {DataType::int8, DataType::int64, DataType::uint64}) {
        for (const Collective collective : reductions)
          check(self, {.collective = collective, .count = 301, .type = type, .op = Op::avg});
      }
    });
  }
}

TEST(Reductions, AFloatAverageDividesOnceWithEachAlgorithm) {
  const auto whole = [](DataType /*type*/, int rank, std::size_t index) -> Bits {
    return std::bit_cast<std::uint32_t>(static_cast<float>(index * 3 + rank * rank));
  };
  for (const char* algorithm : algorithms) {
    run_job({.ranks = 5, .options = {.algorithm = algorithm}}, [&](Rank& self) {
      check_every_collective(
          self, {.count = 77, .type = DataType::fp32, .op = Op::avg, .element = whole});
    });
  }
}

TEST(Reductions, FloatsSumInRankOrderWithOneRoundingWhateverTheSizeAndOffset) {
  for (const char* algorithm : {"", "mesh_one_shot", "mesh_two_shot"}) {
    run_job({.ranks = 5, .options = {.algorithm = algorithm, .buffer_mib = 1}}, [](Rank& self) {
      for (const DataType type : float_types) {
        for (const std::size_t count : Counts{1, 7, 1000, many_segments}) {
          for (const Collective collective : reductions) {
            check(self, {.collective = collective,
                         .count = count,
                         .type = type,
                         .root = 3,
                         .in_place = count % 2 == 1,
                         .misalignment = count % 64});
          }
        }
      }
    });
  }
}

}  // namespace
}  // namespace plait
