// Trains a classifier on all ranks. A whole step is one graph: forward, backward, the gradients'
// all-reduces and the update. The ranks share each batch, so any number of them learn the same.
//
//   plait launch --ranks 2 -- train_mlp                          # three spirals
//   plait launch --ranks 2 -- train_mlp features.npy labels.npy  # n x d numbers; n classes from 0

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "apps/npy/npy.hpp"
#include "plait/plait.hpp"

namespace {

using plait::DataType;
using plait::Graph;
using plait::Tensor;
using Floats = std::vector<float>;

constexpr std::int64_t batch_rows = 60;
constexpr std::int64_t hidden_units = 64;
constexpr int steps = 1000;
constexpr int steps_per_report = 100;
constexpr double learning_rate = 0.1;
constexpr float most_classes = 100'000;

struct Data {
  Floats features;
  Floats labels;

  [[nodiscard]] std::int64_t width() const { return std::ssize(features) / std::ssize(labels); }
  [[nodiscard]] std::int64_t classes() const { return std::lround(std::ranges::max(labels)) + 1; }
};

Data spirals() {
  Data data;
  for (int point = 0; point < 600; ++point) {
    const int arm = point % 3;
    const double radius = 0.1 + (point / 300.0);
    const double angle = (2 * radius) + (2 * std::numbers::pi * arm / 3);
    data.features.push_back(static_cast<float>(radius * std::cos(angle)));
    data.features.push_back(static_cast<float>(radius * std::sin(angle)));
    data.labels.push_back(static_cast<float>(arm));
  }
  return data;
}

/// In fp32. With `scaled`, each column gets the mean 0 and the variance 1.
Floats convert(const plait::Runtime& runtime, plait::npy::Array& array, bool scaled) {
  Graph graph;
  const auto rows = static_cast<std::int64_t>(array.shape[0]);
  Tensor x = graph.input("x", array.type, {rows, static_cast<std::int64_t>(array.count()) / rows})
                 .cast(DataType::fp64);
  if (scaled) {
    x = x - x.mean({0});
    x = x.xdivy((x * x).mean({0}).sqrt().max(1e-9));
  }
  graph.output("y", x.cast(DataType::fp32));
  Floats values(array.count());
  plait::CompiledGraph(runtime, graph)
      .run(std::array{plait::ConstBuffer(array.buffer())}, std::array{plait::Buffer(values)});
  return values;
}

Data load(const plait::Runtime& runtime, const std::string& features_path,
          const std::string& labels_path) {
  plait::npy::Array features = plait::npy::read(features_path, plait::npy::Booleans::as_uint8);
  plait::npy::Array labels = plait::npy::read(labels_path, plait::npy::Booleans::as_uint8);
  if (features.count() == 0 || features.shape.empty() || labels.shape.empty() ||
      labels.shape[0] != features.shape[0] || labels.count() != labels.shape[0]) {
    throw std::runtime_error(
        fmt::format("the features are {} and the labels {}, but each row needs one label",
                    describe(features), describe(labels)));
  }
  Data data{convert(runtime, features, true), convert(runtime, labels, false)};
  if (!std::ranges::all_of(data.features, [](float x) { return std::isfinite(x); }))
    throw std::runtime_error(fmt::format("{} has values that are not finite", features_path));
  for (const float label : data.labels) {
    if (label < 0 || label >= most_classes || label != std::floor(label)) {
      throw std::runtime_error(
          fmt::format("{} has the label {}, but classes are 0, 1, ... below {}", labels_path, label,
                      most_classes));
    }
  }
  return data;
}

/// From features, labels and parameters to this rank's part of the loss and the new parameters.
Graph training_step(const std::vector<std::int64_t>& widths) {
  Graph graph;
  std::vector layers{graph.input("x", DataType::fp32, {batch_rows, widths[0]}, {.batched = true})};
  const Tensor labels = graph.input("labels", DataType::fp32, {batch_rows, 1}, {.batched = true});
  std::vector<Tensor> parameters;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    const Tensor w = graph.input(fmt::format("w{}", i), DataType::fp32, {widths[i - 1], widths[i]});
    const Tensor b = graph.input(fmt::format("b{}", i), DataType::fp32, {widths[i]});
    parameters.insert(parameters.end(), {w, b});
    const Tensor sums = layers.back().matmul(w) + b;
    layers.push_back(i + 1 < widths.size() ? sums.relu() : sums.softmax());
  }

  Floats classes(widths.back());
  std::iota(classes.begin(), classes.end(), 0.0F);
  const Tensor truth = labels.equal(graph.constant(classes, {widths.back()})).cast(DataType::fp32);
  graph.output("loss", -truth.xlogy(layers.back()).sum() / batch_rows);

  Tensor error = (layers.back() - truth) / batch_rows;
  const auto update = [](Tensor& parameter, const Tensor& gradient) {
    parameter = parameter - (gradient.all_reduce() * learning_rate);
  };
  for (std::size_t i = widths.size() - 1; i-- > 0;) {
    const Tensor weights = parameters[2 * i];
    update(parameters[(2 * i) + 1], error.sum({0}));
    update(parameters[2 * i], layers[i].matmul(error, {.transpose_left = true}));
    error = layers[i].greater(0).where(error.matmul(weights, {.transpose_right = true}), 0);
  }
  for (std::size_t i = 0; i < parameters.size(); ++i)
    graph.output(fmt::format("new{}", i), parameters[i]);
  return graph;
}

std::vector<Floats> first_parameters(const std::vector<std::int64_t>& widths, std::mt19937& dice) {
  std::vector<Floats> parameters;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    std::normal_distribution<float> normal(0, std::sqrt(2 / static_cast<float>(widths[i - 1])));
    std::ranges::generate(parameters.emplace_back(widths[i - 1] * widths[i]),
                          [&] { return normal(dice); });
    parameters.emplace_back(widths[i]);
  }
  return parameters;
}

/// Every rank draws the whole batch, and keeps its share.
Data draw_share(const Data& data, std::mt19937& dice, const plait::Communicator& world) {
  Data share;
  for (int row = 0; row < batch_rows; ++row) {
    const auto drawn = static_cast<std::int64_t>(dice() % data.labels.size());
    if (row % world.size() != world.rank()) continue;
    const auto start = data.features.begin() + (drawn * data.width());
    share.features.insert(share.features.end(), start, start + data.width());
    share.labels.push_back(data.labels[drawn]);
  }
  return share;
}

void train(const plait::Runtime& runtime, plait::Communicator& world, const Data& data) {
  const std::vector widths{data.width(), hidden_units, hidden_units, data.classes()};
  plait::CompiledGraph step(runtime, training_step(widths), {.groups = {{"world", &world}}});
  std::mt19937 dice(1);  // NOLINT(bugprone-random-generator-seed): all ranks must draw alike.
  std::vector<Floats> parameters = first_parameters(widths, dice);
  std::vector<Floats> updated = parameters;
  plait::Stream stream(runtime);
  std::array<float, 1> loss_so_far{};
  Data share = draw_share(data, dice, world);
  for (int done = 1; done <= steps; ++done) {
    std::array<float, 1> loss{};
    std::vector<plait::ConstBuffer> inputs{share.features, share.labels};
    std::vector<plait::Buffer> outputs{loss};
    inputs.insert(inputs.end(), parameters.begin(), parameters.end());
    outputs.insert(outputs.end(), updated.begin(), updated.end());
    step.run(inputs, outputs);
    std::swap(parameters, updated);
    loss_so_far[0] += loss[0] / steps_per_report;

    // The ranks' losses meet while the next batch is drawn.
    const bool reports = done % steps_per_report == 0;
    if (reports) world.all_reduce(loss_so_far, loss_so_far, plait::Op::sum, stream);
    share = draw_share(data, dice, world);
    if (!reports) continue;
    stream.synchronize();
    if (!std::isfinite(loss_so_far[0]))
      throw std::runtime_error("the loss has diverged; this data needs a lower learning_rate");
    if (world.rank() == 0) fmt::print("step {:4}: loss {:.4f}\n", done, loss_so_far[0]);
    loss_so_far = {};
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 1 && argc != 3) {
    const bool asked = argc == 2 && std::string(argv[1]) == "--help";
    fmt::print(asked ? stdout : stderr, "usage: train_mlp [FEATURES.npy LABELS.npy]\n");
    return asked ? 0 : 2;
  }
  const plait::Runtime runtime;
  const Data data = argc == 1 ? spirals() : load(runtime, argv[1], argv[2]);
  auto world = plait::Communicator::from_environment(runtime);
  train(runtime, world, data);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "train_mlp: {}\n", error.what());
  return 1;
}
