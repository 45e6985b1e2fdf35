// Many threads share a launch, and write nothing in common for each piece or tile.

#include <gtest/gtest.h>

#include <functional>
#include <latch>
#include <numeric>
#include <thread>

#include "platform/devices/cpu/add_locks.hpp"
#include "platform/devices/cpu/share.hpp"

namespace plait {
namespace {

constexpr int many_threads = 64;

void on_many_threads(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(many_threads);
  for (int thread = 0; thread < many_threads; ++thread) threads.emplace_back(work, thread);
}

TEST(Shares, GiveEachPieceOnceAndReportOnlyTheirLastToTheLaunch) {
  Share share;
  for (const auto& launch :
       {std::pair<Ticket, std::int64_t>{1, Share::most_pieces}, {65, 1}, {129, 70}}) {
    std::vector<std::atomic<int>> runs(launch.second);
    std::atomic<int> reports = 0;
    on_many_threads([&](int thread) {
      const auto [ticket, pieces] = launch;
      const Share::End end = thread % 2 == 0 ? Share::End::front : Share::End::back;
      while (const auto piece = share.take(ticket, pieces, end)) {
        ++runs.at(*piece);
        std::this_thread::yield();
        reports += share.finish(pieces) ? 1 : 0;
      }
    });
    EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), launch.second);
    EXPECT_EQ(reports, 1);
  }
  EXPECT_FALSE(share.take(65, 100, Share::End::front)) << "for a thread that is a round late";
}

void add_numbers(const TileCall& call) {
  for (std::int64_t row = 0; row < call.rows; ++row) {
    for (std::int64_t column = 0; column < call.columns; ++column) {
      const auto at = [&](const Matrix& matrix) -> int& {
        return *reinterpret_cast<int*>(part_from(matrix, row, column).data);
      };
      const int sum = at(call.inputs[0]) + at(call.inputs[1]);
      if (row + column == 0) std::this_thread::yield();
      at(call.output) = sum;
    }
  }
}

Matrix matrix_at(int& first, std::int64_t row_stride, std::int64_t column_stride) {
  return {reinterpret_cast<std::byte*>(&first), row_stride, column_stride, DataType::int32};
}

TEST(AtomicAdds, ToDifferentPartsOfOneBufferAreAllUnderWayAtOnce) {
  constexpr std::int64_t apart = AddLocks::stretch_bytes / sizeof(int);
  AddLocks locks;
  std::vector<int> buffer(many_threads * apart);
  std::latch all_inside(many_threads);
  int one = 1;
  on_many_threads([&](int thread) {
    locks.add({1, 1, 0, matrix_at(buffer[thread * apart], 1, 1), {matrix_at(one, 0, 0)}},
              [&](const TileCall& call) {
                all_inside.arrive_and_wait();
                add_numbers(call);
              });
  });
  EXPECT_EQ(std::ranges::count(buffer, 1), many_threads);
}

TEST(AtomicAdds, LoseNothingWhereTilesOfAnyShapeOverlap) {
  const auto locks = std::make_unique<AddLocks>();
  std::vector<int> buffer(30'000);
  std::vector<int> values(5 * 5000);
  std::iota(values.begin(), values.end(), 0);
  const auto call_of = [&](int thread, std::vector<int>& into) -> TileCall {
    const std::int64_t columns = std::array{5000, 1000, 3}.at(thread % 3);
    int& first = into[thread % 16 * 61];
    return {5,
            columns,
            0,
            thread % 4 == 0 ? matrix_at(first, 1, 5) : matrix_at(first, columns + 700, 1),
            {matrix_at(values[0], columns, 1)}};
  };
  std::vector<int> expected(buffer.size());
  for (int thread = 0; thread < many_threads; ++thread) {
    TileCall call = call_of(thread, expected);
    call.inputs = {call.output, call.inputs[0]};
    add_numbers(call);
  }
  on_many_threads([&](int thread) { locks->add(call_of(thread, buffer), add_numbers); });
  EXPECT_TRUE(buffer == expected);
}

}  // namespace
}  // namespace plait
