// What may be wrong with a machine gives a clear error, and the process goes on. And the cache of
// compiled kernels.

#include <filesystem>

#include "apps/kit/conformance/conformance.hpp"
#include "apps/kit/expectations.hpp"
#include "platform/devices/cuda/card.hpp"
#include "platform/devices/cuda/compiler.hpp"
#include "platform/os/variables.hpp"
#include "tests/cuda/cards.hpp"
#include "tests/support/child.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait::kit {
namespace {

namespace fs = std::filesystem;

Graph tripling() {
  Graph graph;
  graph.output("y", graph.input("x", DataType::int32, {2}) * 3);
  return graph;
}

void expect_work_on(const char* device, const Runtime& runtime = Runtime()) {
  const std::array x{1, -20};
  std::array<int, 2> y{};
  CompiledGraph(runtime, tripling(), {.device = device})
      .run(std::array{ConstBuffer(x)}, std::array{Buffer(y)});
  EXPECT_THAT(y, testing::ElementsAre(3, -60));
}

void expect_no_card(const char* cause) {
  const Runtime runtime;
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(fails([&] { return runtime.allocate_on("cuda", 8); }, ErrorKind::system, cause));
    EXPECT_TRUE(fails([&] { expect_work_on("cuda", runtime); }, ErrorKind::system, cause));
    expect_work_on("cpu", runtime);
  }
  for (const Check& check : conformance_checks({}, Scope::all_parts)) {
    if (check.part != "device cuda") continue;
    EXPECT_THAT(check.obstacle().value_or(""), testing::HasSubstr(cause));
  }
}

using Troubles = ScratchFolder;

TEST_F(Troubles, NoDriver) {
  // The loader gives up at a file that is no library.
  const std::string path = file_with("libcuda.so.1", "").parent_path().string() + ":" +
                           variable("LD_LIBRARY_PATH").value_or("/");
  in_fresh_process({"LD_LIBRARY_PATH=" + path}, [] { expect_no_card("needs NVIDIA's driver"); });
}

TEST_F(Troubles, NoCard) {
  in_fresh_process({"CUDA_VISIBLE_DEVICES=", "PLAIT_STAND_IN_CARDS=0"},
                   [] { expect_no_card("finds no card"); });
}

TEST_F(Troubles, AnOldDriverOrCard) {
  SKIP_ON_A_CARD("be older");
  in_fresh_process({"PLAIT_STAND_IN_VERSION=11080"}, [] { expect_no_card("for CUDA 11.8"); });
  in_fresh_process(
      {"PLAIT_STAND_IN_CAPABILITY=75"}, [] { expect_no_card("is an sm_75"); }, 1);
}

TEST_F(Troubles, MoreMemoryThanTheCardHas) {
  const std::size_t bytes = 2 * cuda::CardFacts(0).memory_bytes;
  EXPECT_TRUE(fails([&] { return shared_runtime().allocate_on("cuda", bytes); }, ErrorKind::system,
                    "has no room for " + std::to_string(bytes)));
  expect_work_on("cuda", shared_runtime());
}

TEST_F(Troubles, AFullCardFailsARunUntilThereIsRoom) {
  SKIP_ON_A_CARD("be filled without harm to other tests");
  in_fresh_process({"PLAIT_STAND_IN_MEMORY_MIB=4"}, [] {
    Graph graph;
    const Tensor column = graph.input("x", DataType::fp32, {512, 1});
    const Tensor all = column.matmul(column.transpose());
    graph.output("y", all.matmul(column));
    CompiledGraph compiled(shared_runtime(), graph, {.device = "cuda"});
    Buffers host(graph);
    BuffersOnCard own(host);
    DeviceMemory ballast = shared_runtime().allocate_on("cuda", 7 << 19);
    EXPECT_TRUE(
        fails([&] { compiled.run(own.inputs, own.outputs); }, ErrorKind::system, "no room"));
    EXPECT_TRUE(
        fails([&] { compiled.launch({}, own.inputs, own.outputs); }, ErrorKind::system, "no room"));
    ballast = {};
    compiled.run(own.inputs, own.outputs);
    EXPECT_TRUE(own.download().agree_with(Buffers(graph).interpret(graph), 1e-5));
  });
}

void expect_refusal_of(void* pointer, const char* cause) {
  CompiledGraph compiled(shared_runtime(), tripling(), {.device = "cuda"});
  Buffers host(tripling());
  BuffersOnCard own(host);
  std::vector<Buffer> foreign = own.outputs;
  foreign[0].data = pointer;
  const auto refuses = [&](auto call) { return fails(call, ErrorKind::invalid_argument, cause); };
  EXPECT_TRUE(refuses([&] { compiled.run(own.inputs, foreign); }));
  EXPECT_TRUE(refuses([&] { compiled.launch({}, own.inputs, foreign); }));
  EXPECT_TRUE(refuses([&] { shared_runtime().copy(host.inputs[0], foreign[0]); }));
  expect_work_on("cuda", shared_runtime());
}

TEST_F(Troubles, APointerOfTheHost) {
  std::array<int, 2> pageable{};
  expect_refusal_of(pageable.data(), "lies in no card's memory");
}

TEST_F(Troubles, APointerOfAnotherCard) {
  SKIP_ON_A_CARD("add a card");
  in_fresh_process({"PLAIT_STAND_IN_CARDS=2"}, [] {
    const auto second = std::make_shared<cuda::Card>(1);
    expect_refusal_of(second->allocate(8).get(), "on the card 1, but this runtime uses the card 0");
    const cuda::Card::Scope scope(*second);
    const Runtime runtime;
    expect_work_on("cuda", runtime);
    EXPECT_EQ(cuda::Card::holder_of(runtime.allocate_on("cuda", 1).buffer(DataType::int8).data), 1);
  });
}

TEST_F(Troubles, SourceThatDoesNotCompile) {
  cuda::Compiler compiler(std::make_shared<cuda::Card>(0), 1);
  const auto broken = compiler.compile({"broken", "int number = no_such_name;"});
  EXPECT_TRUE(fails([&] { broken.get(); }, ErrorKind::system, "no_such_name"));
  expect_work_on("cuda", shared_runtime());
}

TEST_F(Troubles, AGraphWhoseCompilationFailedCanBeCompiledAgain) {
  SKIP_ON_A_CARD("fail to compile what is right");
  in_fresh_process({"PLAIT_STAND_IN_REFUSE_COMPILING=1", "PLAIT_CACHE=" + folder.string()}, [] {
    const Runtime runtime;
    EXPECT_TRUE(fails([&] { expect_work_on("cuda", runtime); }, ErrorKind::system, "told to fail"));
    ::unsetenv("PLAIT_STAND_IN_REFUSE_COMPILING");
    expect_work_on("cuda", runtime);
  });
}

TEST_F(Troubles, AForkedChild) {
  in_fresh_process({}, [] {
    std::optional<Runtime> runtime(std::in_place);
    expect_work_on("cuda", *runtime);
    DeviceMemory memory = runtime->allocate_on("cuda", 8);
    EXPECT_TRUE(passes_in_child([&] {
      EXPECT_TRUE(fails([] { expect_work_on("cuda"); }, ErrorKind::invalid_argument, "\"spawn\""));
      memory = {};
      runtime.reset();
      expect_work_on("cpu");
    }));
    expect_work_on("cuda", *runtime);
  });
}

/// A runtime keeps what it has loaded, so each step has a new one.
class KernelCache : public ScratchFolder {
 protected:
  void TearDown() override {
    ::setenv("PLAIT_CACHE", usual_.c_str(), 1);
    ScratchFolder::TearDown();
  }

  void work() {
    ::setenv("PLAIT_CACHE", folder.c_str(), 1);
    expect_work_on("cuda");
  }

  /// That of the one kernel. It is dated back, so that a new compilation shows.
  fs::path fill() {
    work();
    std::vector<fs::path> files;
    for (const fs::path& file : fs::directory_iterator(folder / "cuda")) {
      if (file.extension() == ".cubin") files.push_back(file);
    }
    EXPECT_EQ(files.size(), 1);
    fs::last_write_time(files.at(0), long_ago);
    return files[0];
  }

  const fs::file_time_type long_ago =
      std::chrono::floor<std::chrono::hours>(fs::file_time_type::clock::now()) -
      std::chrono::hours(1);

 private:
  std::string usual_ = variable("PLAIT_CACHE").value_or("");
};

TEST_F(KernelCache, ASecondProcessCompilesNothing) {
  const fs::path file = is_fresh_process() ? "" : fill();
  in_fresh_process({"PLAIT_CACHE=" + folder.string(), "PLAIT_STAND_IN_REFUSE_COMPILING=1"},
                   [] { expect_work_on("cuda"); });
  if (is_fresh_process()) return;
  EXPECT_EQ(fs::last_write_time(file), long_ago);
  EXPECT_EQ(fs::status(folder / "cuda").permissions(), fs::perms::owner_all);
}

TEST_F(KernelCache, ADamagedFileIsReplaced) {
  const fs::path file = fill();
  const std::uintmax_t bytes = fs::file_size(file);
  for (const std::uintmax_t kept : {std::uintmax_t{0}, bytes / 2, bytes + 1}) {
    fs::resize_file(file, kept);
    work();
    EXPECT_EQ(fs::file_size(file), bytes);
  }
}

TEST_F(KernelCache, AFolderThatOthersCanWriteIsNeitherReadNorWritten) {
  const fs::path file = fill();
  fs::permissions(folder / "cuda", fs::perms::others_write, fs::perm_options::add);
  if (is_on_stand_in()) {
    const long long before = calls_of("nvrtcCompileProgram");
    work();
    EXPECT_EQ(calls_of("nvrtcCompileProgram"), before + 1);
  }
  fs::remove(file);
  work();
  EXPECT_FALSE(fs::exists(file));
}

}  // namespace
}  // namespace plait::kit
