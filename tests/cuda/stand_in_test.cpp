// The stand-in shows the mistakes that it is there to show.

#include <unistd.h>

#include <algorithm>

#include "platform/devices/cuda/compiler.hpp"
#include "tests/cuda/cards.hpp"

namespace plait::kit {
namespace {

constexpr int block_threads = 128;
using Results = std::array<int, block_threads>;

/// Runs one block, in which `t` is the thread's number. Returns the driver's result.
int run_statements(const std::string& statements, Results& results) {
  const auto card = std::make_shared<cuda::Card>(0);
  cuda::Compiler compiler(card, 1);
  const std::string text = R"(
    #include "machine.cuh"
    struct Job { int* results; int* pageable; };
    extern "C" __global__ void probe(Job job) {
      int* results = job.results;
      int* shared = reinterpret_cast<int*>(shared_memory());
      const int t = threadIdx.x;)";
  const cuda::Function probe =
      compiler.compile({"probe", text + statements + "}"}, sizeof results).get();
  const std::shared_ptr<void> memory = card->allocate(sizeof results);
  const std::array<void*, 2> job{memory.get(), results.data()};
  const cuda::Card::Scope scope(*card);
  probe.launch(1, block_threads, std::as_bytes(std::span(job)), nullptr);
  return scope->copy.attempt(cuda::address_of(results.data()), cuda::address_of(memory.get()),
                             sizeof results, nullptr);
}

TEST(StandIn, GivesPoisonToAThreadThatReadsTooSoon) {
  SKIP_ON_A_CARD("promise that");
  const auto poisoned = [](const std::string& statements) {
    Results results{};
    EXPECT_EQ(run_statements(statements, results), 0);
    return std::ranges::count(results, -1);
  };
  EXPECT_EQ(poisoned("shared[t] = t; __syncthreads(); results[t] = shared[127 - t];"), 0);
  EXPECT_EQ(poisoned("if (t < 100) results[t] = t < 90 ? t : shared[t];"), 38);
  EXPECT_EQ(poisoned(R"(results[t] = 0; __syncthreads();
                        if (t == 0) { copy_later(shared, results, 16); results[4] = shared[0];
                                      await_copies(); results[5] = shared[0]; })"),
            1);
}

TEST(StandIn, FaultsOnABadAccessARaceAndADividedBarrier) {
  SKIP_ON_A_CARD("see all of these");
  for (int step = 0; const auto& [statements, code] :
                     {std::pair{"results[t + 1] = 0;", 700},
                      {"results[t] = shared[t + 1];", 700},
                      {"job.pageable[t] = 0;", 700},
                      {"shared[t] = t; __syncwarp(); results[t] = shared[127 - t];", 715},
                      {"results[t] = shared[t ^ 1]; shared[t] = 0;", 715},
                      {"if (t < 64) __syncthreads(); else __syncthreads();", 715},
                      {"*(int4*)(results + 2) = *(int4*)shared;", 716}}) {
    in_fresh_process(
        {},
        [statements = statements, code = code] {
          Results results{};
          EXPECT_EQ(run_statements(statements, results), code) << statements;
        },
        step++);
  }
}

TEST(StandIn, KeepsTheHostOutOfTheCardsMemory) {
  SKIP_ON_A_CARD("promise that");
  const DeviceMemory memory = shared_runtime().allocate_on("cuda", 1);
  const Buffer buffer = memory.buffer(DataType::int8);
  const std::array<std::int8_t, 1> zero{};
  shared_runtime().copy(zero, buffer);
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  EXPECT_EQ(::write(ends[1], buffer.data, 1), -1);
  for (const int end : ends) ::close(end);
}

}  // namespace
}  // namespace plait::kit
