// What becomes of a recorded kernel: grids, loops that the dispatcher runs, and collectives.

#include <numeric>
#include <thread>

#include "apps/kit/expectations.hpp"
#include "apps/kit/kernel_graph.hpp"
#include "interfaces/graph/layout.hpp"
#include "plait/communicator.hpp"
#include "tests/graphs/runs.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/system/allocation_count.hpp"

namespace plait::kit {
namespace {

using ir::Kind;
using ir::TensorId;
using testing::ElementsAre;
using Integers = std::vector<int>;
using NodeKind = ir::CollectiveNode::Kind;

/// Writes a kernel as the library records one, on int32 matrices.
struct Recorded : KernelGraph {
  Recorded() { graph->operations.push_back({.kind = Kind::kernel, .in_kernel = true}); }

  void repeat(Kind kind, const Size& count, const std::function<void(const Size&)>& body) {
    const std::uint32_t variable = kind == Kind::when ? 0 : graph->variables++;
    pieces.append({.kind = kind, .sizes = {count}, .variable = variable});
    body(ir::index_numbered(variable));
    pieces.append({.kind = Kind::end});
  }

  /// It ends at the matrix's ends.
  TensorId part(TensorId of, const Size& row, const Size& rows, const Size& column = 0,
                const std::optional<Size>& columns = {}) {
    const Sizes whole = graph->tensors[of].shape;
    ir::Form form{
        DataType::int32, {rows, columns.value_or(whole[1])}, {whole[0] - row, whole[1] - column}};
    return add_alias(*graph, form.simplify(),
                     {graph->root_of(of), (row * whole[1]) + column, {whole[1], 1}, true});
  }
  void write(TensorId to, TensorId value) { pieces.append({.inputs = {value}, .outputs = {to}}); }
  void add_to(TensorId to, TensorId value) {
    pieces.append({.inputs = {to, value}, .outputs = {to}, .function = Elementwise::add});
  }
  TensorId collective(TensorId of, const ir::CollectiveNode& node = {}) {
    return pieces.add({.kind = Kind::collective,
                       .inputs = {of},
                       .collective = std::make_shared<ir::CollectiveNode>(node)});
  }
  void check(const Size& index, const Size& extent) {
    pieces.append({.kind = Kind::check, .sizes = {index, extent}, .text = "out of range"});
  }

  Graph end() {
    pieces.append({.kind = Kind::end});
    return finish();
  }

  ir::Builder pieces{*graph, {.in_kernel = true, .on_pieces = true, .line = "model.py:7"}};
  const ir::Form form{DataType::int32, {"n", "m"}};
  const TensorId x = input("x", form);
  const TensorId y = state("y", form);
};

struct Spreading : ScratchFolder, Recorded {
  /// The scopes after the pass, as in `loop( kernel2( ) )`, where 2 counts the grid's axes.
  static std::string scopes_of(const Graph& whole) {
    const Graph spread = optimize(shared_runtime(), whole, {.passes = {{"spreading"}}});
    std::string text;
    for (const ir::Operation& operation : detail::Access::state(spread).graph().operations) {
      if (operation.opens()) text += name_of(operation);
      if (operation.kind == Kind::kernel) text += std::to_string(operation.sizes.size());
      text += operation.opens() ? "(" : operation.kind == Kind::end ? ")" : "";
    }
    return text;
  }

  void expect(const std::string& scopes) {
    const Graph whole = end();
    EXPECT_EQ(scopes_of(whole), scopes);
    EXPECT_TRUE(runs_right(whole, {}, 0, {{{"n", 7}, {"m", 5}}, {{"n", 4}, {"m", 1}}}));
    Buffers expected(whole, {{"n", 7}, {"m", 5}});
    expected.interpret(whole);
    optimize(shared_runtime(), whole).save(folder / "spread.json");
    const Graph loaded = Graph::load(folder / "spread.json");
    EXPECT_TRUE(Buffers(loaded, expected.sizes).interpret(loaded).agree_with(expected, 0));
  }

  void in_rows_and_columns(const std::function<Size(const Size&)>& between) {
    repeat(Kind::parallel, "n", [&](const Size& row) {
      repeat(Kind::parallel, between(row),
             [&](const Size& step) { add_to(part(y, row, 1, step * 2, 2), offset); });
    });
  }

  TensorId offset = pieces.number(x, 3);
};

TEST_F(Spreading, NestedGridsBecomeOneAcrossElementsChecksAndCheapValues) {
  in_rows_and_columns([&](const Size& row) {
    const Size source = pieces.element(x, {row, 0});
    check(source, "n");
    offset = pieces.map(Elementwise::neg, {part(x, source, 1, 0, 1)});
    return ir::count_steps("m", 2);
  });
  expect("kernel2()");
}

TEST_F(Spreading, AGridWhoseCountIsThePointsOwnStaysInside) {
  in_rows_and_columns([&](const Size& row) { return Size::min(pieces.element(x, {row, 0}), 1); });
  expect("kernel1(parallel())");
}

TEST_F(Spreading, AValueDoesNotSinkBehindAWriteOfWhatItReads) {
  in_rows_and_columns([&](const Size& row) {
    offset = pieces.map(Elementwise::neg, {part(y, row, 1, 0, 1)});
    return ir::count_steps("m", 2);
  });
  expect("kernel1(parallel())");
}

TEST_F(Spreading, GridsInLoopsAndBranchesAreKernelsAndCarryValuesBetweenTrips) {
  const TensorId carried = pieces.zeros({DataType::int32, {1, "m"}});
  repeat(Kind::loop, "n", [&](const Size& row) {
    const TensorId own = pieces.map(Elementwise::sub, {part(x, row, 1), carried});
    const Size count = pieces.element(own, {0, 0});
    repeat(Kind::when, count, [&](const Size& /*none*/) {
      repeat(Kind::parallel, Size::min(count, "n"),
             [&](const Size& other) { add_to(part(y, other, 1), own); });
    });
    repeat(Kind::loop, 2, [&](const Size& /*trip*/) { add_to(carried, own); });
  });
  add_to(part(y, 0, 1), carried);
  expect("loop(when(kernel1())kernel0(loop()))");
}

TEST_F(Spreading, HalfSumsInALoopAndAfterItAllCount) {
  const TensorId sums = state("sums", {DataType::fp16, {1, "m"}});
  pieces.append({.kind = Kind::zero, .outputs = {sums}});
  const auto add = [&](const Size& row) {
    pieces.store(sums, pieces.cast(part(x, row, 1), DataType::fp16), true);
  };
  repeat(Kind::loop, 3, [&](const Size& /*trip*/) { repeat(Kind::parallel, "n", add); });
  add(0);
  expect("loop(kernel1())");
}

TEST_F(Spreading, AnIndexOutsideFailsTheRunWithItsLineAndTheNextRunWorks) {
  check(pieces.element(x, {Size("n") - 2, 0}), 5);
  repeat(Kind::parallel, "n", [&](const Size& row) { write(part(y, row, 1), part(x, row, 1)); });
  const Graph whole = end();
  for (const char* device : devices) {
    CompiledGraph compiled(shared_runtime(), whole, {.device = device});
    const auto run = [&](const Integers& given) {
      Integers result(given.size());
      compiled.run(std::array{ConstBuffer(given)}, std::array{Buffer(result)},
                   std::array{SizeValue{"m", 1}});
      return result;
    };
    EXPECT_TRUE(fails(
        [&] {
          run({5, 0});
        },
        ErrorKind::invalid_argument, "model.py:7: out of range"));
    EXPECT_TRUE(fails([&] { run({0}); }, ErrorKind::invalid_argument,
                      "(model.py:7): a window reaches outside the input \"x\""));
    EXPECT_THAT(run({4, 9}), ElementsAre(4, 9));
  }
}

/// One rank of two, each on a device of its own. `x` and `y` have two columns.
struct KernelRank : Recorded {
  KernelRank(const std::string& token, int own)
      : rank(own),
        world(Communicator::from_token(shared_runtime(), token, own, 2,
                                       {.timeout = std::chrono::seconds(30)})) {}

  void reduce_in_pieces(const Size& trips = ir::count_steps("n", 2)) {
    repeat(Kind::loop, trips, [&](const Size& step) {
      write(part(y, step * 2, 2), collective(pieces.map(Elementwise::neg, {part(x, step * 2, 2)})));
    });
  }
  CompiledGraph compile(const char* device = nullptr) {
    return {
        shared_runtime(),
        end(),
        {.groups = {{"world", &world}}, .device = device != nullptr ? device : device_of(rank)}};
  }
  /// It counts up from the rank.
  [[nodiscard]] Integers matrix(int rows) const {
    Integers values(2 * rows);
    std::iota(values.begin(), values.end(), rank);
    return values;
  }
  static Integers reduced(int rows) {
    Integers values(2 * rows);
    for (int i = 0; int& value : values) value = -1 - (2 * i++);
    return values;
  }
  static Integers run(CompiledGraph& compiled, const Integers& given) {
    Integers result(given.size());
    compiled.run(std::array{ConstBuffer(given)}, std::array{Buffer(result)}, two_columns);
    return result;
  }

  static constexpr std::array two_columns{SizeValue{"m", 2}};
  int rank;
  Communicator world;
};

void on_two_ranks(const std::function<void(KernelRank&)>& body) {
  const std::string token = shared_runtime().create_root_token();
  const auto be_rank = [&](int rank) {
    KernelRank own(token, rank);
    EXPECT_NO_THROW(body(own));
  };
  const std::jthread second(be_rank, 1);
  be_rank(0);
}

TEST(KernelCollectives, ATripComputesWhileTheCollectiveOfTheTripBeforeIsUnderWay) {
  on_two_ranks([](KernelRank& own) {
    if (own.rank == 0) {
      own.repeat(Kind::loop, "n", [&](const Size& row) {
        const TensorId value = own.pieces.map(Elementwise::neg, {own.part(own.x, row, 1)});
        own.collective(value, {.kind = NodeKind::send, .rank = 1});
        own.write(own.part(own.y, row, 1), own.collective(value));
      });
      CompiledGraph compiled = own.compile();
      EXPECT_THAT(own.run(compiled, {1, 2, 3, 4, 5, 6}), ElementsAre(-4, -6, -8, -10, 95, 94));
      return;
    }
    // It joins a trip's all-reduce only once it has seen what the next trip has computed.
    Integers value(2);
    own.world.receive(value, 0);
    for (int trip = 0; trip < 3; ++trip) {
      trip < 2 ? static_cast<void>(own.world.receive(value, 0)) : value.assign(2, 100);
      own.world.all_reduce(value, value);
    }
  });
}

TEST(KernelCollectives, OnlyTheValidElementsOfAStridedPieceTravel) {
  on_two_ranks([](KernelRank& own) {
    if (own.rank == 0) {
      own.repeat(Kind::parallel, ir::count_steps("m", 2), [&](const Size& step) {
        own.write(own.part(own.y, 0, 4, step * 2, 2),
                  own.collective(own.part(own.x, 0, 4, step * 2, 2)));
      });
      CompiledGraph compiled = own.compile(devices.back());
      const Integers x{1, 2, 3, 4, 5, 6};
      Integers y(6);
      compiled.run(std::array{ConstBuffer(x)}, std::array{Buffer(y)},
                   std::array{SizeValue{"m", 3}});
      EXPECT_THAT(y, ElementsAre(11, 22, 53, 34, 45, 66));
      return;
    }
    for (Integers piece : {Integers{10, 20, 30, 40}, Integers{50, 60}})
      own.world.all_reduce(piece, piece);
  });
}

TEST(KernelCollectives, QueuedRunsKeepTheirPlaceAmongTheGroupsCalls) {
  on_two_ranks([](KernelRank& own) {
    own.reduce_in_pieces();
    CompiledGraph compiled = own.compile();
    Stream stream(shared_runtime());
    for (const int rows : {23, 0, 1}) {
      std::atomic<bool> may_begin = own.rank == 1;
      static_cast<void>(stream.run([&] { return may_begin.load(); }));
      const Integers x = own.matrix(rows);
      Integers y(x.size());
      Integers after{own.rank};
      Stream other(shared_runtime());
      compiled.run(stream, std::array{ConstBuffer(x)}, std::array{Buffer(y)}, own.two_columns);
      const Event last = own.world.all_reduce(after, after, Op::sum, other);
      may_begin = true;
      last.wait();
      stream.synchronize();
      EXPECT_THAT(after, ElementsAre(1));
      EXPECT_EQ(y, own.reduced(rows));
    }
  });
}

TEST(KernelCollectives, TripsFromDataAreRefusedOnAStreamAndTheGroupGoesOn) {
  on_two_ranks([](KernelRank& own) {
    own.reduce_in_pieces(own.pieces.element(own.x, {0, 0}));
    CompiledGraph compiled = own.compile();
    Stream stream(shared_runtime());
    const Integers x{1, 2, 3, 4, 5, 6};
    Integers y(6);
    EXPECT_TRUE(fails(
        [&] {
          compiled.run(stream, std::array{ConstBuffer(x)}, std::array{Buffer(y)}, own.two_columns);
        },
        ErrorKind::invalid_argument, "all_reduce (model.py:7): a run on a stream"));
    EXPECT_THAT(own.run(compiled, x), ElementsAre(-2, -4, -6, -8, 0, 0));
  });
}

TEST(KernelCollectives, AFailedCheckBeforeTheFirstCallFailsThePeersToo) {
  on_two_ranks([](KernelRank& own) {
    own.check(own.pieces.element(own.x, {0, 0}), 1);
    own.reduce_in_pieces();
    CompiledGraph compiled = own.compile();
    // Rank 1 fails only once rank 0 has compiled, and is past all other calls.
    Integers ready{0};
    own.rank == 0 ? own.world.send(ready, 1) : own.world.receive(ready, 0);
    EXPECT_TRUE(fails([&] { own.run(compiled, own.matrix(4)); },
                      own.rank == 1 ? ErrorKind::invalid_argument : ErrorKind::aborted,
                      "model.py:7: out of range"));
  });
}

TEST(KernelCollectives, RanksWithOtherPiecesGetAMismatch) {
  on_two_ranks([](KernelRank& own) {
    own.reduce_in_pieces();
    CompiledGraph compiled = own.compile();
    EXPECT_TRUE(fails([&] { own.run(compiled, own.matrix(3 + (2 * own.rank))); },
                      ErrorKind::mismatch, "(model.py:7)"));
  });
}

TEST(KernelCollectives, ARepeatAllocatesNothing) {
  Recorded kernel;
  kernel.repeat(Kind::loop, kernel.pieces.element(kernel.x, {0, 0}), [&](const Size& step) {
    kernel.add_to(kernel.part(kernel.y, step * 2, 2),
                  kernel.collective(kernel.part(kernel.x, step * 2, 2)));
  });
  Communicator world = Communicator::from_environment(shared_runtime());
  CompiledGraph compiled(shared_runtime(), kernel.end(), {.groups = {{"world", &world}}});
  const Integers x(2 * 99, 50);
  Integers y(x.size());
  int runs = 0;
  EXPECT_TRUE(eventually([&] {
    const std::uint64_t before = allocation_count();
    for (int run = 0; run < 5; ++run, ++runs)
      compiled.run(std::array{ConstBuffer(x)}, std::array{Buffer(y)}, KernelRank::two_columns);
    return allocation_count() == before;
  }));
  EXPECT_THAT(y, testing::Each(50 * runs));
}

}  // namespace
}  // namespace plait::kit
