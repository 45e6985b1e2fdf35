// Runs on the card's own buffers, and on the caller's streams and in the caller's CUDA graphs.

#include <atomic>
#include <cstring>
#include <thread>

#include "apps/kit/expectations.hpp"
#include "platform/devices/cuda/card.hpp"
#include "tests/cuda/cards.hpp"

namespace plait::kit {
namespace {

/// Several kernels, a call of cuBLASLt, a workspace, a state, and an index that may be bad.
Graph small_model() {
  Graph graph;
  const Tensor rows = graph.input("rows", DataType::int32, {"tokens"});
  const Tensor table = graph.input("table", DataType::fp32, {4, 72});
  const Tensor weights = graph.input("weights", DataType::fp32, {72, 72});
  const Tensor total = graph.state("total", DataType::fp32, {72});
  const Tensor y = table.gather(rows).matmul(weights).softmax();
  total.write(total * 2 + y.sum({0}), {0});
  graph.output("y", y);
  return graph;
}

class Launching : public testing::Test {
 protected:
  ~Launching() override {
    is_held_ = false;
    calls->synchronize_stream.attempt(stream.get());
  }

  void launch() { compiled.launch({stream.get()}, own.inputs, own.outputs); }
  void synchronize() const { shared_runtime().synchronize({stream.get()}); }

  /// Until `let_go`. If a tool makes launches wait, it gives up.
  void hold() {
    is_held_ = true;
    calls->call_on_host(
        stream.get(),
        [](void* is_held) {
          for (int look = 0; look < 10'000 && *static_cast<std::atomic<bool>*>(is_held); ++look)
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        },
        &is_held_);
  }
  void let_go() { is_held_ = false; }

  testing::AssertionResult has_run(int times) {
    Buffers wanted(graph, host.sizes);
    wanted.reset();
    for (int run = 0; run < times; ++run) graph.interpret(host.inputs, wanted.outputs);
    return own.download().agree_with(wanted, 1e-5);
  }

  void set_first_row(std::int32_t row) {
    std::memcpy(const_cast<void*>(host.inputs[0].data), &row, sizeof row);
    own.upload();
  }

  std::string message_on_the_cpu() {
    try {
      CompiledGraph(shared_runtime(), graph).run(host.inputs, host.outputs);
    } catch (const Error& error) {
      return error.what();
    }
    return "no error";
  }

  const Graph graph = small_model();
  CompiledGraph compiled{shared_runtime(), graph, {.device = "cuda"}};
  Buffers host{graph, {{"tokens", 67}}};
  BuffersOnCard own{host};
  std::shared_ptr<cuda::Card> card = std::make_shared<cuda::Card>(0);
  const cuda::Card::Scope calls{*card};
  std::shared_ptr<cuda::StreamState> stream = card->make_stream();

 private:
  std::atomic<bool> is_held_ = false;
};

TEST_F(Launching, RepeatsGiveWhatFirstRunsDoOnAnyBuffers) {
  for (int run = 1; run <= 4; ++run) {
    compiled.run(own.inputs, own.outputs);
    EXPECT_TRUE(has_run(run));
    Buffers other(graph, {{"tokens", 1 + (run % 2)}});
    BuffersOnCard placed(other);
    compiled.run(placed.inputs, placed.outputs);
    EXPECT_TRUE(placed.download().agree_with(Buffers(graph, other.sizes).interpret(graph), 1e-5));
  }
}

TEST_F(Launching, ARepeatIsOneGraphLaunch) {
  SKIP_ON_A_CARD("count calls");
  const auto counts = [] {
    return std::array{calls_of("cuGraphLaunch"),
                      calls_of("cuLaunchKernel") + calls_of("cublasLtMatmul") +
                          calls_of("cuMemcpyAsync") + calls_of("cuMemAlloc_v2") +
                          calls_of("cuGraphInstantiateWithFlags")};
  };
  for (const bool is_detached : {false, true}) {
    const auto run = [&] { is_detached ? launch() : compiled.run(own.inputs, own.outputs); };
    for (int first = 0; first < 2; ++first) run();
    const auto [graphs, others] = counts();
    for (int repeat = 0; repeat < 3; ++repeat) run();
    EXPECT_THAT(counts(), testing::ElementsAre(graphs + 3, others));
  }
  synchronize();
  EXPECT_TRUE(has_run(10));
}

TEST_F(Launching, FollowsTheCallersStreamAndDoesNotWait) {
  // The driver may wait for the whole card when it first meets a kernel.
  for (int first = 0; first < 2; ++first) launch();
  synchronize();
  const std::size_t bytes = host.inputs[0].count * sizeof(std::int32_t);
  set_first_row(-1);
  const std::shared_ptr<void> rows = card->allocate_pinned(bytes);
  std::memset(const_cast<void*>(host.inputs[0].data), 0, sizeof(std::int32_t));
  std::memcpy(rows.get(), host.inputs[0].data, bytes);
  hold();
  calls->copy(cuda::address_of(own.inputs[0].data), cuda::address_of(rows.get()), bytes,
              stream.get());
  for (int run = 0; run < 3; ++run) launch();
  EXPECT_EQ(calls->query_stream.attempt(stream.get()), cuda::not_ready);
  let_go();
  synchronize();
  EXPECT_TRUE(has_run(3));
}

TEST_F(Launching, OnTwoStreamsAtOnceSharesNoWorkspace) {
  Buffers other(graph, {{"tokens", 50}});
  BuffersOnCard placed(other);
  for (int run = 0; run < 4; ++run) {
    launch();
    compiled.launch({}, placed.inputs, placed.outputs);
  }
  synchronize();
  shared_runtime().synchronize({});
  EXPECT_TRUE(has_run(4));
  Buffers wanted(graph, other.sizes);
  wanted.reset();
  for (int run = 0; run < 4; ++run) graph.interpret(wanted.inputs, wanted.outputs);
  EXPECT_TRUE(placed.download().agree_with(wanted, 1e-5));
}

TEST_F(Launching, IsCapturedIntoTheCallersGraphWhichOutlivesIt) {
  constexpr int strictest_capture = 0;
  cuda::GraphHandle captured = nullptr;
  // A thread of its own, since the test's is relaxed.
  std::jthread([&] {
    const cuda::Card::Scope scope(*card);
    int mode = strictest_capture;
    scope->exchange_capture_mode(&mode);
    scope->begin_capture(stream.get(), strictest_capture);
    for (int run = 0; run < 2; ++run) EXPECT_NO_THROW(launch());
    EXPECT_EQ(scope->end_capture.attempt(stream.get(), &captured), 0);
  }).join();
  cuda::ExecutableGraph replay = nullptr;
  calls->instantiate_graph(&replay, captured, 0);
  calls->destroy_graph(captured);
  EXPECT_TRUE(has_run(0));
  compiled = CompiledGraph(shared_runtime(), graph);
  for (const int row : {1, 3}) {
    set_first_row(row);
    for (int run = 0; run < 2; ++run) calls->launch_graph(replay, stream.get());
    synchronize();
    EXPECT_TRUE(has_run(4));
  }
  calls->destroy_executable_graph(replay);
}

TEST_F(Launching, RefusesAnInputThatIsNotAlignedToItsElements) {
  std::vector<ConstBuffer> inputs = own.inputs;
  inputs[1].data = static_cast<const std::byte*>(inputs[1].data) + 2;
  EXPECT_TRUE(fails([&] { compiled.run(inputs, own.outputs); }, ErrorKind::invalid_argument,
                    "\"table\" lies on a card, so it must be aligned"));
  compiled.run(own.inputs, own.outputs);
  EXPECT_TRUE(has_run(1));
}

TEST_F(Launching, ABadIndexGivesTheCpusMessageAtTheNextWaitAndTheNextRunWorks) {
  for (const int row : {4, -1, INT32_MAX}) {
    set_first_row(row);
    const std::string message = message_on_the_cpu();
    const std::string cause = message.substr(message.find("the index"));
    EXPECT_TRUE(
        fails([&] { compiled.run(own.inputs, own.outputs); }, ErrorKind::invalid_argument, cause));
    launch();
    EXPECT_TRUE(fails([&] { synchronize(); }, ErrorKind::invalid_argument, cause));
    set_first_row(2);
    compiled.run(own.inputs, own.outputs);
    launch();
    synchronize();
    EXPECT_TRUE(has_run(2));
  }
}

}  // namespace
}  // namespace plait::kit
