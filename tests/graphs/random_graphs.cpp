#include "tests/graphs/random_graphs.hpp"

#include <numeric>

#include "apps/library/graph/graph_state.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/inference.hpp"

namespace plait::kit {
namespace {

ir::Box random_box(Dice& dice, const Shape& whole) {
  ir::Box box;
  for (const std::int64_t extent : whole) {
    box.shape.push_back(extent == 0 || dice.one_in(2) ? extent : 1 + dice.below(extent));
    box.offset.push_back(dice.below(extent - box.shape.back() + 1));
  }
  return box;
}

class Builder {
 public:
  Builder(Dice& dice, DataType type) : dice_(dice), type_(type) {}

  Graph build(bool batched, const std::function<Tensor(Graph&, const Tensor&)>& extra) {
    Shape first = shape(1 + dice_.below(4));
    if (batched) first[0] = 2 + dice_.below(8);
    values_.push_back(graph_.input("x", type_, first, {.batched = batched}));
    for (int count = 2 + dice_.below(extra ? 20 : 10); count > 0; --count) {
      choose_tiles();
      try {
        const Tensor x = dice_.one_in(extra ? 2 : 3) ? pick() : values_.back();
        const Tensor result = extra && dice_.one_in(2) ? extra(graph_, x) : operation(x);
        if (ir::volume_of(result.shape()) <= 2000) values_.push_back(result);
        if (dice_.one_in(5) || count == 1) graph_.output(name(), result);
      } catch (const Error&) {
        // The shapes were drawn blindly, and the builder has taken the operation back.
      }
    }
    graph_.output(name(), values_.back().sum());
    return graph_;
  }

 private:
  std::string name() { return std::to_string(names_++); }
  std::int64_t extent() {
    return dice_.one_in(60) ? 0 : dice_.one_in(6) ? 1 : 1 + dice_.below(dice_.one_in(4) ? 19 : 6);
  }
  Shape shape(int rank) {
    Shape result(rank);
    std::ranges::generate(result, [this] { return extent(); });
    return result;
  }
  Tensor input(const Shape& of) { return graph_.input(name(), type_, of); }
  Tensor pick() { return values_[dice_.below(values_.size())]; }
  int axis(const Tensor& x) {
    return dice_.one_in(2) ? -1 : dice_.below(std::max<std::size_t>(x.shape().size(), 1));
  }
  Tensor tame(const Tensor& x) { return is_float(type_) ? (x * 0.25).tanh() : x; }

  void choose_tiles() {
    if (!dice_.one_in(3)) return;
    const auto side = [&] { return 1 + dice_.below(9); };
    graph_.set_cube_tile(dice_.one_in(3) ? Shape() : Shape{side(), side(), side()});
    graph_.set_vector_tile(dice_.one_in(2) ? Shape() : Shape{side(), side(), 2 * side()});
    graph_.set_split_k(dice_.one_in(3));
  }

  /// One that broadcasts with `x`.
  Tensor partner(const Tensor& x) {
    if (dice_.one_in(2)) return pick();
    Shape of = x.shape();
    of.erase(of.begin(), of.begin() + dice_.below(of.size() + 1));
    for (std::int64_t& one : of) one = dice_.one_in(4) ? 1 : one;
    return input(of);
  }

  Tensor matmul(const Tensor& x) {
    const MatmulOptions options{
        .transpose_left = dice_.one_in(3), .transpose_right = dice_.one_in(3), .type = type_};
    if (dice_.one_in(4))
      return x.matmul(x, {.transpose_left = options.transpose_left,
                          .transpose_right = !options.transpose_left,
                          .type = type_});
    const Shape left = ir::padded(x.shape(), 2);
    Shape right{left.end()[options.transpose_left ? -2 : -1], extent()};
    if (options.transpose_right) std::swap(right[0], right[1]);
    if (dice_.one_in(3)) right.insert(right.begin(), left.size() > 2 ? left.end()[-3] : 2);
    return x.matmul(graph_.input(name(), type_, right, {.nz = dice_.one_in(4)}), options);
  }

  Tensor reshape(const Tensor& x) {
    Shape to = ir::padded(x.shape(), 2);
    const int at = dice_.below(to.size() - 1);
    if (dice_.one_in(3)) return x.reshape({to[at], -1});
    to[at] *= to[at + 1];
    to[at + 1] = 1;
    if (dice_.one_in(2)) to.erase(to.begin() + at + 1);
    return x.reshape(to);
  }

  Tensor transpose(const Tensor& x) {
    std::vector<int> order(x.shape().size());
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[dice_.below(i + 1)]);
    return x.transpose(order);
  }

  Tensor of_floats(const Tensor& x) {
    const Shape row{ir::padded(x.shape(), 1).back()};
    switch (dice_.below(6)) {
      case 0:
        return x.softmax(axis(x));
      case 1:
        return tame(x.layer_norm(input(row), input(row), 0.5));
      case 2:
        return tame(x.rms_norm(input(row), 0.5));
      case 3:
        return x.mean({axis(x)}, dice_.one_in(2));
      case 4:
        return x.cast(DataType::fp64).sigmoid().cast(type_);
      default:
        return x.gelu().xdivy(partner(x).abs() + 1);
    }
  }

  Tensor operation(const Tensor& x) {
    const ir::Box box = random_box(dice_, x.shape());
    const Shape wider = ir::plus(x.shape(), box.offset);
    switch (dice_.below(16)) {
      case 0:
        return tame(x + partner(x));
      case 1:
        return -x * partner(x);
      case 2:
        return x.max(partner(x)) - 1;
      case 3:
      case 4:
        return tame(matmul(x) + 1);
      case 5:
        return tame(dice_.one_in(3) ? x.sum({0, -1}) : x.sum({axis(x)}, dice_.one_in(2)));
      case 6:
        return tame(x - x.amax({axis(x)}, true));
      case 7:
        return x.view(box.shape, box.offset);
      case 8:
        return reshape(x);
      case 9:
        return transpose(x);
      case 10:
        return graph_.concat({x, dice_.one_in(2) ? x.relu() : pick(), -x}, axis(x));
      case 11:
        return graph_.assemble(wider, {x, x.abs()}, {box.offset, Shape(wider.size())});
      case 12:
        return graph_.concat({x, x, x, x}, 0)
            .gather(graph_.input(name(), dice_.one_in(2) ? DataType::int32 : DataType::int64,
                                 shape(dice_.below(3))));
      case 13: {
        const std::string sum = name();
        graph_.atomic_add(sum, wider, x, box.offset);
        graph_.atomic_add(sum, wider, x.relu(), Shape(wider.size()));
        return x;
      }
      default:
        return is_float(type_) ? of_floats(x) : x.less(partner(x)).where(x, 2);
    }
  }

  Dice& dice_;
  DataType type_;
  Graph graph_;
  std::vector<Tensor> values_;
  int names_ = 0;
};

}  // namespace

Graph random_graph(Dice& dice, DataType type, bool batched,
                   const std::function<Tensor(Graph&, const Tensor&)>& extra) {
  return Builder(dice, type).build(batched, extra);
}

Graph random_graph_on_shared_storages(Dice& dice) {
  using ir::Kind;
  const auto graph = std::make_shared<ir::Graph>();
  const ir::Form form{DataType::int32, {2 + dice.below(9), 2 + dice.below(9)}};
  const auto port = [&](ir::Role role) {
    const ir::TensorId tensor = graph->add_tensor(form);
    graph->storage_of(tensor).role = role;
    graph->storage_of(tensor).name = std::to_string(tensor);
    return tensor;
  };
  const auto add = [&](ir::Operation operation, ir::TensorId to) {
    operation.outputs = {to};
    operation.wishes.vector = {1 + dice.below(4), 1 + dice.below(4)};
    graph->operations.push_back(operation);
    return to;
  };
  std::vector<ir::TensorId> wholes{port(ir::Role::output), graph->add_tensor(form),
                                   graph->add_tensor(form)};
  for (const ir::TensorId whole : wholes) add({.inputs = {port(ir::Role::input)}}, whole);
  for (int count = 1 + dice.below(8); count > 0; --count) {
    const Shape shape = random_box(dice, form.shape).shape;
    const auto offset = [&] {
      return Shape{dice.below(form.shape[0] - shape[0] + 1),
                   dice.below(form.shape[1] - shape[1] + 1)};
    };
    const auto whole = [&] { return wholes[dice.below(wholes.size())]; };
    const auto window = [&] { return graph->add_window(whole(), {offset(), shape}); };
    const auto fresh = [&] { return graph->add_tensor({form.type, shape}); };
    const auto value = [&] {
      return dice.one_in(2)
                 ? add({.kind = Kind::view, .inputs = {whole()}, .offset = offset()}, fresh())
                 : add({.inputs = {window(), window()}, .function = Elementwise::sub}, fresh());
    };
    switch (dice.below(5)) {
      case 0:
        add({.inputs = {window(), window()}, .function = Elementwise::add}, window());
        break;
      case 1:
        add({.kind = Kind::assemble,
             .inputs = {dice.one_in(2) ? value() : window()},
             .offset = offset()},
            whole());
        break;
      case 2:
        add({.kind = Kind::reduce_acc, .inputs = {value(), dice.one_in(2) ? value() : window()}},
            window());
        break;
      case 3:
        add({.kind = Kind::assemble, .inputs = {value()}, .offset = offset(), .atomic = true},
            whole());
        break;
      default: {
        const ir::TensorId summed = value();
        if (dice.one_in(2)) add({.kind = Kind::reduce_acc, .inputs = {value(), value()}}, summed);
        if (dice.one_in(2)) add({.inputs = {window()}, .function = Elementwise::neg}, summed);
        add({.kind = Kind::atomic_rmw,
             .inputs = {summed},
             .function = Elementwise::add,
             .offset = offset()},
            whole());
        if (dice.one_in(3))
          add({.kind = Kind::assemble, .inputs = {summed}, .offset = offset()}, whole());
      }
    }
  }
  add({.inputs = {wholes[1], wholes[2]}, .function = Elementwise::sub}, port(ir::Role::output));
  return detail::make_graph(graph);
}

}  // namespace plait::kit
