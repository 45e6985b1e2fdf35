// Times Plait's matmuls beside oneDNN's, in interleaved rounds, and checks that they agree.
//
//   beside_onednn [THREADS] [MxKxN ...]
//
// Both get plain row-major operands, and so both pack them in each call.

#include <dnnl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <omp.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>
#include <functional>
#include <memory>
#include <thread>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/elementwise.hpp"
#include "interfaces/graph/shape.hpp"
#include "plait/plait.hpp"

namespace plait {
namespace {

using Clock = std::chrono::steady_clock;
using Call = std::function<void()>;

constexpr int rounds = 11;

struct Matrix {
  Matrix(DataType of, std::int64_t rows, std::int64_t columns)
      : type(of), shape{rows, columns}, memory(rows * columns * size_of(of) / 64 + 1) {
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      const std::int64_t number = (i * 2654435761 >> 13U) % 15 - 7;
      store(element(i), type, {static_cast<double>(number) / 8, number});
    }
  }

  std::byte* element(std::int64_t index) {
    return memory[0].bytes.data() + (index * size_of(type));
  }
  Buffer buffer() { return {element(0), static_cast<std::size_t>(shape[0] * shape[1]), type}; }

  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  DataType type;
  Shape shape;
  std::vector<Line> memory;
};

void require(dnnl_status_t status) {
  if (status != dnnl_success)
    throw std::runtime_error(fmt::format("oneDNN failed with status {}", static_cast<int>(status)));
}

/// Empty if oneDNN has no such matmul on this CPU. Its objects live as long as the process.
Call onednn_matmul(const std::array<Matrix*, 3>& matrices) {
  dnnl_engine_t engine = nullptr;
  dnnl_stream_t stream = nullptr;
  require(dnnl_engine_create(&engine, dnnl_cpu, 0));
  require(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
  std::array<dnnl_memory_desc_t, 3> layouts{};
  std::array<dnnl_exec_arg_t, 3> arguments{
      {{DNNL_ARG_SRC, nullptr}, {DNNL_ARG_WEIGHTS, nullptr}, {DNNL_ARG_DST, nullptr}}};
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    const DataType type = matrices[i]->type;
    const dnnl_dims_t extents{matrices[i]->shape[0], matrices[i]->shape[1]};
    const auto theirs = type == DataType::fp32   ? dnnl_f32
                        : type == DataType::bf16 ? dnnl_bf16
                        : type == DataType::int8 ? dnnl_s8
                                                 : dnnl_s32;
    require(dnnl_memory_desc_create_with_tag(&layouts[i], 2, extents, theirs, dnnl_ab));
    require(dnnl_memory_create(&arguments[i].memory, layouts[i], engine, matrices[i]->element(0)));
  }
  dnnl_primitive_desc_t description = nullptr;
  if (dnnl_matmul_primitive_desc_create(&description, engine, layouts[0], layouts[1], nullptr,
                                        layouts[2], nullptr) == dnnl_unimplemented)
    return {};
  dnnl_primitive_t matmul = nullptr;
  require(dnnl_primitive_create(&matmul, description));
  return [=] {
    require(dnnl_primitive_execute(matmul, stream, arguments.size(), arguments.data()));
    require(dnnl_stream_wait(stream));
  };
}

/// OpenMP's threads spin for up to 200 ms after their work, and would take a core from the next
/// side.
void wait_until_idle() {
  for (std::clock_t before = -CLOCKS_PER_SEC; std::clock() - before > CLOCKS_PER_SEC / 500;) {
    before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

double seconds_per_call(const Call& call) {
  wait_until_idle();
  call();
  const auto start = Clock::now();
  int calls = 0;
  for (; calls < 2 || Clock::now() - start < std::chrono::milliseconds(40); ++calls) call();
  return std::chrono::duration<double>(Clock::now() - start).count() / calls;
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

void check_agreement(Matrix& ours, Matrix& theirs) {
  for (std::size_t i = 0; i < ours.buffer().count; ++i) {
    const Number first = load(ours.element(i), ours.type);
    const Number second = load(theirs.element(i), ours.type);
    if (first.whole != second.whole ||
        !(std::abs(first.real - second.real) <= std::abs(second.real) / 64))
      throw std::runtime_error(fmt::format("the results differ at element {}", i));
  }
}

void race(const Runtime& runtime, int threads, DataType type, const Shape& size) {
  Matrix left(type, size[0], size[1]);
  Matrix right(type, size[1], size[2]);
  Matrix ours(is_float(type) ? type : DataType::int32, size[0], size[2]);
  Matrix theirs = ours;
  Graph graph;
  const Tensor first = graph.input("left", type, left.shape);
  graph.output("product", first.matmul(graph.input("right", type, right.shape)));
  CompiledGraph compiled(runtime, graph, {.threads = threads});
  const Call plait = [&] {
    compiled.run(std::array<ConstBuffer, 2>{left.buffer(), right.buffer()},
                 std::array{ours.buffer()});
  };
  const Call onednn = onednn_matmul({&left, &right, &theirs});

  std::array<std::vector<double>, 2> samples;
  for (int round = 0; round < rounds; ++round) {
    samples[0].push_back(seconds_per_call(plait));
    if (onednn) samples[1].push_back(seconds_per_call(onednn));
  }
  const double operations = 2e-9 * static_cast<double>(ir::volume_of(size));
  fmt::print(" {:.0f} |", operations / median(samples[0]));
  if (!onednn) return fmt::print(" none | |");
  check_agreement(ours, theirs);
  fmt::print(" {:.0f} | **{:.2f}** |", operations / median(samples[1]),
             median(samples[1]) / median(samples[0]));
}

void run(std::span<char*> words) {
  const int threads = words.empty() ? 2 : std::stoi(words[0]);
  std::vector<Shape> sizes{{1024, 1024, 1024}, {16, 4096, 4096}, {32, 16384, 64}};
  if (words.size() > 1) sizes.clear();
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (sizes.emplace_back(ir::parse_shape(words[i])).size() != 3)
      throw std::runtime_error("a size is MxKxN");
  }
  omp_set_num_threads(threads);
  const Runtime runtime;
  fmt::print(
      "Table: Matmuls on {} threads in 10⁹ operations a second, beside oneDNN {}.{}\n\n"
      "| M×K×N | fp32 | oneDNN | ratio | bf16 | oneDNN | ratio | int8 | oneDNN | ratio |\n"
      "|---|---|---|---|---|---|---|---|---|---|\n",
      threads, dnnl_version()->major, dnnl_version()->minor);
  for (const Shape& size : sizes) {
    fmt::print("| {} |", fmt::join(size, "×"));
    for (const DataType type : {DataType::fp32, DataType::bf16, DataType::int8})
      race(runtime, threads, type, size);
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace plait

int main(int count, char** words) {
  try {
    plait::run({words + 1, static_cast<std::size_t>(count - 1)});
  } catch (const std::exception& error) {
    fmt::print(stderr, "beside_onednn: {}\n", error.what());
    return 1;
  }
}
