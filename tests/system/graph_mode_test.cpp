// Graphs with collective nodes, on several ranks.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <sys/mman.h>

#include <sstream>

#include "apps/library/communicator_state.hpp"
#include "apps/npy/npy.hpp"
#include "platform/formats/gradient_profile.hpp"
#include "platform/os/variables.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/system/allocation_count.hpp"
#include "tests/system/faults.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;
constexpr DataType fp32 = DataType::fp32;

std::size_t count_of(const Port& port) {
  return std::reduce(port.shape.begin(), port.shape.end(), 1L, std::multiplies());
}

/// A graph of fp32 ports on the world.
struct Step {
  Step(Rank& self, const Graph& graph, CompileOptions options = {})
      : compiled(self.runtime, graph, (options.groups["world"] = &self.world, options)) {}

  std::vector<Floats> run(const std::vector<Floats>& inputs,
                          std::optional<std::int64_t> batch = {}) {
    std::vector<Floats> outputs;
    for (const Port& port : compiled.graph().outputs(batch))
      outputs.emplace_back(count_of(port), -1.0F);
    compiled.run(std::vector<ConstBuffer>(inputs.begin(), inputs.end()),
                 std::vector<Buffer>(outputs.begin(), outputs.end()));
    return outputs;
  }

  CompiledGraph compiled;
};

/// Whole numbers, whose sums and products are exact in any order.
Floats exact(int rank, std::size_t count) {
  Floats values(count);
  for (std::size_t i = 0; i < count; ++i)
    values[i] = std::array{1.0F, 2.0F, -1.0F, -2.0F, 1.0F}[((rank * (i % 7 + 1)) + i) % 5];
  return values;
}

/// These show the order of a sum.
Floats scattered(int rank, std::size_t count) {
  Floats values(count);
  for (std::size_t i = 0; i < count; ++i)
    values[i] = std::bit_cast<float>(static_cast<std::uint32_t>(scattered_element(fp32, rank, i)));
  return values;
}

template <class Combine = std::plus<>>
Floats over_ranks(int ranks, std::size_t count, Combine combine = {}) {
  Floats all = exact(0, count);
  for (int rank = 1; rank < ranks; ++rank)
    std::ranges::transform(all, exact(rank, count), all.begin(), combine);
  return all;
}

Floats part(const Floats& whole, std::size_t first, std::size_t count) {
  const auto some = std::span(whole).subspan(first, count);
  return {some.begin(), some.end()};
}

void append(Floats& to, const Floats& more) { to.insert(to.end(), more.begin(), more.end()); }

/// With `inside`, each node works on the graph's own memory, in place where it can; else on ports.
void check_all_ten(Rank& self, std::int64_t block, bool inside) {
  const int size = self.size;
  const std::size_t count = size * block;
  const auto rows_between = [](int from, int to) { return (from + (2 * to)) % 3 == 2 ? 0 : 1; };
  Tensor::Rows matrix;
  for (int cell = 0; cell < size * size; ++cell)
    matrix.push_back(rows_between(cell / size, cell % size));
  Tensor::Rows sent;
  Tensor::Rows received;
  std::vector<Floats> expected{
      over_ranks(size, count),
      self.rank == 0 ? over_ranks(size, count, std::multiplies()) : exact(self.rank, count),
      exact(size - 1, count),
      part(over_ranks(size, count), self.rank * block, block),
      {},
      {},
      {}};
  for (int other = 0; other < size; ++other) {
    sent.push_back(rows_between(self.rank, other));
    received.push_back(rows_between(other, self.rank));
    const auto row = matrix.begin() + (other * size);
    append(expected[4], exact(other, count));
    append(expected[5], part(exact(other, count), self.rank * block, block));
    append(expected[6], part(exact(other, count), std::reduce(row, row + self.rank) * block,
                             received.back() * block));
  }
  expected.insert(expected.end(), {Floats(expected[6]), exact(self.left(), count)});

  Graph graph;
  const Tensor input = graph.input("x", fp32, {size, block});
  double twist = 1;  // So that no two copies are merged.
  const auto x = [&] {
    ++twist;
    return inside ? input + twist - twist : input;
  };
  const auto uneven = [&] {
    return x().view({std::reduce(sent.begin(), sent.end()), block}, {0, 0});
  };
  graph.send(x(), self.right(), 5);
  for (int i = 0; const Tensor& result :
                  {x().all_reduce(), x().reduce(Op::prod, 0), x().broadcast(size - 1),
                   x().reduce_scatter(size), x().all_gather(size, {.group = "hccl_world_group"}),
                   x().all_to_all(), uneven().all_to_all_v(sent, received),
                   uneven().all_to_all_vc(matrix, self.rank),
                   graph.receive(fp32, {size, block}, self.left(), 5)})
    graph.output(std::to_string(i++), inside ? result * 1 : result);
  Step step(self, graph);
  for (int run = 0; run < 2; ++run) {
    const std::vector<Floats> outputs = step.run({exact(self.rank, count)});
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(outputs[i] == expected[i]) << "output " << i << " of blocks of " << block;
  }
}

HOSTED_SUITE(CollectiveNodes);

TEST_P(CollectiveNodes, AllTenGiveTheRightValues) {
  run(3, [](Rank& self) {
    for (const std::int64_t block : {0, 5, 30'000}) {
      for (const bool inside : {false, true}) check_all_ten(self, block, inside);
    }
  });
}

TEST(CollectiveNodesOnLevels, GiveTheRightValuesWithDoubleRingsBelowARing) {
  for (const auto& [topology, ranks] : {std::pair{"1x2x1", 2}, {"2x1x1", 2}, {"2x2x4", 16}}) {
    for (const std::string ring : {"double_ring", "fast_double_ring"}) {
      run_job({.ranks = ranks,
               .options = {.algorithm = "level0:" + ring + ";level1:ring", .topology = topology}},
              [](Rank& self) { check_all_ten(self, 1024, false); });
    }
  }
}

TEST(CollectiveNodesOnLevels, OfInt16TakeHalvingDoublingWhenAsked) {
  run_job({.ranks = 4, .options = {.algorithm = "level0:NA;level1:H-D_R", .topology = "4x1"}},
          [](Rank& self) {
            Graph graph;
            const Tensor x = graph.input("x", fp32, {4}).cast(DataType::int16);
            graph.output("y", x.reduce_scatter(4).all_gather(4).cast(fp32));
            EXPECT_THAT(Step(self, graph).run({exact(self.rank, 4)}),
                        ElementsAre(over_ranks(4, 4)));
            EXPECT_THAT(self.world.last_algorithm(), HasSubstr("H-D_R"));
          });
}

TEST_P(CollectiveNodes, FollowTheBatchOfEachRun) {
  run(2, [](Rank& self) {
    Graph graph;
    const Tensor x = graph.input("x", fp32, {5000, 8}, {.batched = true});
    graph.output("sum", x.all_reduce());
    graph.output("all", x.all_gather(2));
    Step step(self, graph);
    for (const std::size_t batch : {5000, 1, 0, 77}) {
      Floats both = exact(0, batch * 8);
      append(both, exact(1, batch * 8));
      EXPECT_TRUE(step.run({exact(self.rank, batch * 8)}, batch) ==
                  (std::vector{over_ranks(2, batch * 8), both}));
    }
  });
}

TEST_P(CollectiveNodes, OfTwoGroupsDoNotWaitForEachOther) {
  run(2, [](Rank& self) {
    Communicator other = self.world.split(0).value();
    Graph graph;
    const Tensor x = graph.input("x", fp32, {100'000});
    for (const char* group :
         {self.rank == 0 ? "world" : "other", self.rank == 0 ? "other" : "world"})
      graph.output(group, x.all_reduce(Op::sum, {.group = group}));
    EXPECT_TRUE(
        Step(self, graph, {.groups = {{"other", &other}}}).run({exact(self.rank, 100'000)}) ==
        std::vector(2, over_ranks(2, 100'000)));
    other.barrier();
  });
}

Graph many_gradients(const std::vector<std::int64_t>& counts, int fusion) {
  Graph graph;
  for (const std::int64_t count : counts) {
    const Tensor x = graph.input(fmt::format("x{}", count), fp32, {count});
    graph.output(fmt::format("y{}", count), (x * 0.3).all_reduce(Op::sum, {.fusion = fusion}) + 1);
    graph.output(fmt::format("z{}", count), x.broadcast(1, {.fusion = fusion}));
  }
  return graph;
}

TEST_P(CollectiveNodes, GiveTheSameBitsFusedAndUnfused) {
  run(5, [](Rank& self) {
    const std::vector<std::int64_t> counts{3, 70'001, 1, 900, 20'000, 17};
    std::vector<Floats> inputs;
    inputs.reserve(counts.size());
    for (const std::int64_t count : counts) inputs.push_back(scattered(self.rank, count));
    Step unfused(self, many_gradients(counts, 0));
    Step fused(self, many_gradients(counts, 1), {.split_indices = {3}});
    EXPECT_EQ(unfused.compiled.tasks().size(), 12);
    EXPECT_EQ(fused.compiled.tasks().size(), 3);
    const std::vector<Floats> outputs = fused.run(inputs);
    EXPECT_TRUE(outputs == unfused.run(inputs));
    EXPECT_TRUE(outputs[3] == scattered(1, 70'001));
  });
}

TEST(Pipelining, GivesTheSameBitsAsOneCollective) {
  run_job({}, [](Rank& self) {
    CompileOptions whole{.passes = default_passes(self.runtime)};
    std::erase(*whole.passes, "collective_pipelining");
    for (const auto& [rows, columns] : {std::pair{700, 300}, {130, 1100}}) {
      for (const int variant : {0, 1, 2, 3}) {
        const bool transposed = variant % 2 == 1;
        Graph graph;
        const Tensor left = graph.input("a", fp32, transposed ? Shape{9, rows} : Shape{rows, 9});
        const Tensor right =
            graph.input("b", fp32, transposed ? Shape{columns, 9} : Shape{9, columns});
        const Tensor product = left.matmul(right, {transposed, transposed});
        graph.output("c", variant < 2 ? product.all_reduce() : product.reduce_scatter(2));
        const std::vector inputs{scattered(self.rank, 9 * rows), scattered(self.rank, 9 * columns)};
        Step step(self, graph);
        EXPECT_EQ(step.compiled.tasks().size(), variant >= 2 && columns < 512 ? 1 : 2);
        EXPECT_TRUE(step.run(inputs) == Step(self, graph, whole).run(inputs));
      }
    }
  });
}

// A page fault shows the moment at which the second band's rows are read.
TEST(Pipelining, SendsABandBeforeTheNextIsComputed) {
  run_job({.ranks = 1, .hosting = Hosting::processes}, [](Rank& self) {
    Graph graph;
    graph.output(
        "c",
        graph.input("a", fp32, {512, 16}).matmul(graph.input("b", fp32, {16, 256})).all_reduce());
    Step step(self, graph, {.threads = 1});
    static const SharedMemory left = self.runtime.allocate(512 * 16 * sizeof(float));
    static const std::span last_rows = left.as<std::byte>().last(::getpagesize());
    static const Group& group = detail::Access::state(self.world).group();
    static std::atomic<std::uint32_t> calls_by_then;
    std::signal(SIGSEGV, [](int /*signal*/) {
      calls_by_then = group.begun();
      ::mprotect(last_rows.data(), last_rows.size(), PROT_READ);
    });
    ASSERT_EQ(::mprotect(last_rows.data(), last_rows.size(), PROT_NONE), 0);
    const Floats right(16 * 256);
    Floats product(512 * 256);
    step.compiled.run(std::array{ConstBuffer(left.as<float>()), ConstBuffer(right)},
                      std::array{Buffer(product)});
    EXPECT_EQ(calls_by_then, 1);
    EXPECT_EQ(group.begun(), 2);
  });
}

TEST(GraphRuns, AllocateNothing) {
  run_job({.hosting = Hosting::processes}, [](Rank& self) {
    Step step(self, many_gradients({100, 200, 300}, 1));
    std::vector<Floats> outputs = step.run({Floats(100), Floats(200), Floats(300)});
    const std::vector inputs{Floats(100), Floats(200), Floats(300)};
    const std::vector<ConstBuffer> sources(inputs.begin(), inputs.end());
    const std::vector<Buffer> targets(outputs.begin(), outputs.end());
    // A run that a loaded machine blocks for long rightly sends a message.
    std::uint64_t fewest = UINT64_MAX;
    for (int run = 0; run < 50; ++run) {
      const std::uint64_t before = allocation_count();
      step.compiled.run(sources, targets);
      fewest = std::min(fewest, allocation_count() - before);
    }
    EXPECT_EQ(fewest, 0);
  });
}

PROCESS_SUITE(GraphFaults);

TEST_P(GraphFaults, NameTheNodeAndADeadRank) {
  run({.ranks = 3, .killed_rank = 2}, [](Rank& self) {
    Graph graph;
    graph.output("y", graph.input("x", fp32, {9}).all_reduce(Op::sum, {.name = "bias"}) + 1);
    Step step(self, graph);
    step.run({Floats(9)});
    self.meet();
    if (self.rank == 2) std::raise(SIGKILL);
    for (const char* words : {"rank 2", "the node \"bias\""})
      EXPECT_FAILS(peer_lost, words, step.run({Floats(9)}));
  });
}

TEST_P(GraphFaults, IncludeALateRankOtherSplitsAndAShortMessage) {
  const std::vector<Floats> inputs{Floats(1), Floats(2), Floats(3)};
  run({.options = {.timeout = 300ms}}, [&](Rank& self) {
    if (self.rank == 0) {
      EXPECT_FAILS(timeout, "rank 1", Step(self, many_gradients({1, 2, 3}, 1)).run(inputs));
    }
    self.meet();
  });
  run({}, [&](Rank& self) {
    Step step(self, many_gradients({1, 2, 3}, 1), {.split_indices = {self.rank}});
    EXPECT_FAILS(mismatch, "3 fp32", step.run(inputs));
    self.meet();
  });
  run({}, [](Rank& self) {
    Graph graph;
    graph.output("y", graph.receive(fp32, {3}, 1));
    if (self.rank == 0) {
      EXPECT_FAILS(mismatch, "sent 2 elements", Step(self, graph).run({}));
    } else {
      const Floats two(2);
      self.world.send(two, 0);
    }
    self.meet();
  });
}

TEST_P(GraphFaults, IncludeFusedNodesInAnotherOrder) {
  for (const bool broadcasts : {false, true}) {
    run({}, [&](Rank& self) {
      Graph graph;
      const std::array both{graph.input("a", fp32, {2}), graph.input("b", fp32, {4})};
      for (const int i : {self.rank, 1 - self.rank}) {
        const CollectiveOptions fused{.fusion = 2, .fusion_id = 0};
        graph.output(std::to_string(i),
                     broadcasts ? both[i].broadcast(0, fused) : both[i].all_reduce(Op::sum, fused));
      }
      Step step(self, graph);
      self.meet();
      // The root of a broadcast hears of it only later.
      EXPECT_FAILS(mismatch, "differ in size, order",
                   (step.run({Floats(2), Floats(4)}), self.world.barrier()));
      self.meet();
    });
  }
}

TEST_P(GraphFaults, OfOneRanksIndexDoNotReachThePeersAsValues) {
  run({}, [](Rank& self) {
    Graph graph;
    const Tensor rows = graph.input("table", fp32, {2, 2})
                            .gather(graph.input("i", fp32, {1}).cast(DataType::int32));
    graph.output("y", rows.all_reduce());
    Step step(self, graph);
    self.meet();
    EXPECT_TRUE(fails(self.rank == 1 ? ErrorKind::invalid_argument : ErrorKind::aborted,
                      "the index 7", [&] {
                        step.run({Floats(4), {static_cast<float>(7 * self.rank)}});
                      }));
    self.meet();
  });
}

using TunedGraphs = ScratchFolder;

TEST_F(TunedGraphs, TakeRank0sWinnerAtTheNextCompile) {
  run_job({}, [&](Rank& self) {
    const Graph graph = many_gradients({4000, 3000, 2000, 1000}, 1);
    const CompileOptions options{.groups = {{"world", &self.world}},
                                 .tuning_folder = folder / std::to_string(self.rank)};
    const std::vector inputs{exact(self.rank, 4000), exact(self.rank, 3000), exact(self.rank, 2000),
                             exact(self.rank, 1000)};
    const std::vector<Floats> expected = Step(self, graph).run(inputs);
    std::vector<Floats> outputs = expected;
    tune(self.runtime, graph, options, std::vector<ConstBuffer>(inputs.begin(), inputs.end()),
         std::vector<Buffer>(outputs.begin(), outputs.end()));
    const std::vector<Gradient> gradients{{fp32, 16000}, {fp32, 12000}, {fp32, 8000}, {fp32, 4000}};
    EXPECT_EQ(stored_split(options.tuning_folder, gradients).has_value(), self.rank == 0);
    if (self.rank == 0) {
      write_profile(options.tuning_folder,
                    find_profile(options.tuning_folder, gradients)->gradients, Split{0, 1, 3});
    }
    Step step(self, graph, options);
    EXPECT_EQ(std::ranges::count(step.compiled.tasks(), "all_reduce", &TaskInfo::collective), 3);
    EXPECT_TRUE(step.run(inputs) == expected);
  });
}

class TrainMlp : public ScratchFolder {
 protected:
  static ProcessResult train(int ranks, const std::vector<std::string>& files = {}) {
    std::vector<std::string> arguments{"launch", "--ranks", std::to_string(ranks), "--",
                                       variable("PLAIT_TRAIN_MLP").value()};
    arguments.insert(arguments.end(), files.begin(), files.end());
    return Process(plait_command(arguments), {}).finish();
  }

  static Floats losses_of(const ProcessResult& result) {
    EXPECT_EQ(result.exit_code, 0) << result.errors;
    Floats losses;
    std::istringstream lines(result.output);
    for (std::string line; std::getline(lines, line);)
      losses.push_back(std::stof(line.substr(line.rfind(' '))));
    return losses;
  }

  template <class T>
  std::string save(const std::string& name, const std::vector<T>& values, const npy::Shape& shape) {
    const auto bytes = std::as_bytes(std::span(values));
    npy::write(folder / name, {ConstBuffer(values).type, shape, {bytes.begin(), bytes.end()}});
    return folder / name;
  }
};

TEST_F(TrainMlp, LearnsTheSameOnAnyNumberOfRanks) {
  const Floats alone = losses_of(train(1));
  ASSERT_EQ(alone.size(), 10);
  EXPECT_LT(alone.back(), alone.front() / 10);
  EXPECT_THAT(losses_of(train(3)), testing::Pointwise(testing::FloatNear(2e-3F), alone));
}

TEST_F(TrainMlp, LearnsFromFilesAndNamesWhatIsWrongWithThem) {
  const std::string features =
      save<std::uint8_t>("x.npy", {0, 0, 0, 200, 200, 0, 200, 200}, {4, 2});
  const Floats losses =
      losses_of(train(2, {features, save<std::int64_t>("y.npy", {0, 1, 1, 0}, {4})}));
  EXPECT_LT(losses.at(9), 0.01);
  EXPECT_THAT(train(1, {features, save<double>("y.npy", {0, 1, 1}, {3})}).errors,
              HasSubstr("each row needs one label"));
  EXPECT_THAT(train(1, {features, save<double>("y.npy", {0, 1, -1, 0}, {4})}).errors,
              HasSubstr("the label -1"));
}

}  // namespace
}  // namespace plait
