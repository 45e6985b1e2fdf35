#include "interfaces/graph/interpreter.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait::ir {
namespace {

using enum Elementwise;

template <class Visit>
void for_each_index(const Shape& extents, Visit visit) {
  for_each_tile(extents, Shape(extents.size(), 1), [&](const Box& box) { visit(box.offset); });
}

/// A tensor's elements, outside any storage.
struct Array {
  Array(DataType element_type, const Shape& full, Shape valid_part)
      : type(element_type), shape(full), valid(std::move(valid_part)), numbers(volume_of(full)) {}

  /// The index may have more axes, and an axis of extent 1 repeats.
  Number& operator[](const Shape& index) {
    std::int64_t at = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      at = (at * shape[axis]) + (shape[axis] == 1 ? 0 : index[axis + index.size() - shape.size()]);
    return numbers[at];
  }

  DataType type;
  Shape shape;
  Shape valid;
  std::vector<Number> numbers;
};

/// With the folded axes kept, and in full precision.
Array fold(Array& input, const Shape& axes, Elementwise function) {
  Shape shape = input.shape;
  for (const std::int64_t axis : axes) shape[axis] = 1;
  Array result(input.type, shape, shape);
  std::ranges::fill(result.numbers, identity_of(function, input.type));
  for_each_index(input.valid, [&](const Shape& at) {
    result[at] = evaluate(function, input.type, result[at], input[at]);
  });
  return result;
}

Array mean_of(Array& input, const Shape& axes) {
  Array result = fold(input, axes, add);
  for (const std::int64_t axis : axes) {
    for (Number& number : result.numbers) number.real /= static_cast<double>(input.valid[axis]);
  }
  return result;
}

void combine(Array& into, Elementwise function, Array other) {
  for_each_index(into.valid, [&](const Shape& at) {
    into[at] = evaluate(function, into.type, into[at], other[at]);
  });
}

Array softmax_of(Array x, const Shape& axes) {
  combine(x, sub, fold(x, axes, max));
  combine(x, Elementwise::exp, x);
  combine(x, Elementwise::div, fold(x, axes, add));
  return x;
}

Array norm_of(const Operation& operation, std::vector<Array>& inputs) {
  Array x = inputs[0];
  const Shape last{std::ssize(x.shape) - 1};
  if (operation.kind == Kind::layer_norm) {
    combine(x, sub, mean_of(x, last));
    combine(x, sub, mean_of(x, last));  // The first mean's rounding error.
  }
  Array squares = x;
  combine(squares, mul, x);
  Array spread = mean_of(squares, last);
  for (Number& number : spread.numbers) number.real = std::sqrt(number.real + operation.epsilon);
  combine(x, Elementwise::div, spread);
  combine(x, mul, inputs[1]);
  if (operation.kind == Kind::layer_norm) combine(x, add, inputs[2]);
  return x;
}

Array transposed(Array& input, const Shape& order) {
  Array result = input;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    result.shape[axis] = input.shape[order[axis]];
    result.valid[axis] = input.valid[order[axis]];
  }
  Shape from(order.size());
  for_each_index(result.shape, [&](const Shape& at) {
    for (std::size_t axis = 0; axis < order.size(); ++axis) from[order[axis]] = at[axis];
    result[at] = input[from];
  });
  return result;
}

Array swapped_if(bool swaps, Array& matrix) {
  Shape order(matrix.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (swaps) std::swap(order.back(), order.end()[-2]);
  return transposed(matrix, order);
}

void multiply(const Operation& operation, std::vector<Array>& inputs, Array& result) {
  Array left = swapped_if(operation.transposed[0], inputs[0]);
  Array right = swapped_if(!operation.transposed[1], inputs[1]);
  const std::int64_t depth = std::min(left.valid.back(), right.valid.back());
  result.type = accumulator_for(left.type);
  for_each_index(depth == 0 ? Shape{0} : result.valid, [&](Shape at) {
    Number& sum = result[at];
    const std::int64_t column = std::exchange(at.back(), 0);
    const Number* row = &left[at];
    at.end()[-2] = column;
    const Number* other = &right[at];
    std::uint64_t whole = 0;
    for (std::int64_t k = 0; k < depth; ++k) {
      sum.real += row[k].real * other[k].real;
      whole += static_cast<std::uint64_t>(row[k].whole * other[k].whole);
    }
    sum.whole = static_cast<std::int32_t>(whole);
  });
}

void gather(Array& table, Array& indices, Array& result) {
  for_each_index(result.valid, [&](const Shape& at) {
    const std::int64_t row = indices[Shape(at.begin(), at.end() - 1)].whole;
    if (row < 0 || row >= table.shape[0])
      refuse(
          fmt::format("gather: the index {} is outside the table's {} rows", row, table.shape[0]));
    result[at] = table[{row, at.back()}];
  });
}

void concatenate(std::vector<Array>& parts, std::size_t axis, Array& result) {
  Shape offset(result.shape.size());
  for (Array& part : parts) {
    for_each_index(part.shape, [&](const Shape& at) { result[plus(at, offset)] = part[at]; });
    offset[axis] += part.shape[axis];
  }
}

/// `result` comes zeroed, with the output's form.
void compute(const Operation& operation, std::vector<Array>& inputs, Array& result) {
  switch (operation.kind) {
    case Kind::map:
      if (operation.function == cast) result.type = inputs[0].type;
      for_each_index(result.valid, [&](const Shape& at) {
        result[at] = evaluate(operation.function, inputs.back().type, inputs[0][at],
                              inputs[1 % inputs.size()][at], inputs.back()[at]);
      });
      return;
    case Kind::reduce:
      result.numbers = fold(inputs[0], operation.axes, operation.function).numbers;
      return;
    case Kind::mean:
      result.numbers = mean_of(inputs[0], operation.axes).numbers;
      return;
    case Kind::softmax:
      result = softmax_of(inputs[0], operation.axes);
      return;
    case Kind::layer_norm:
    case Kind::rms_norm:
      result = norm_of(operation, inputs);
      return;
    case Kind::matmul:
    case Kind::multiply:
    case Kind::multiply_add:
      multiply(operation, inputs, result);
      return;
    case Kind::transpose:
      result = transposed(inputs[0], operation.axes);
      return;
    case Kind::to_l0:
      result = swapped_if(operation.transposed[0], inputs[0]);
      return;
    case Kind::concat:
      concatenate(inputs, operation.axes[0], result);
      return;
    case Kind::gather:
      gather(inputs[0], inputs[1], result);
      return;
    case Kind::zero:
    case Kind::collective:  // Refused before.
      return;
    case Kind::reduce_acc:
      result.type = inputs[0].type;
      for (const Array& part : inputs) combine(result, add, part);
      return;
    case Kind::view:
    case Kind::copy_in:
    case Kind::reshape:
      result.type = inputs[0].type;
      result.numbers = inputs[0].numbers;
      return;
    case Kind::assemble:
    case Kind::copy_out:
    case Kind::atomic_rmw:
      result = inputs[0];
  }
}

class Interpreter {
 public:
  Interpreter(const Graph& graph, std::int64_t batch)
      : graph_(graph),
        batch_(batch),
        usage_(usage_of(graph)),
        memory_(graph.storages.size()),
        summed_(graph.storages.size()) {
    for (const Operation& operation : graph.operations) {
      if (operation.kind != Kind::atomic_rmw) continue;
      const StorageId root = graph.root_of(operation.inputs[0]);
      summed_[root] = graph.storages[root].role == Role::internal && !usage_[root].is_written_once;
    }
  }

  std::vector<std::byte>& memory_of(StorageId root) {
    const Storage& storage = graph_.storages[root];
    if (memory_[root].empty())
      memory_[root] = storage.data ? *storage.data : std::vector<std::byte>(bytes_of(storage));
    return memory_[root];
  }

  void run() {
    for (int time = 0; const Operation& operation : graph_.operations) {
      std::vector<Array> inputs;
      inputs.reserve(operation.inputs.size());
      for (std::size_t i = 0; i < operation.inputs.size(); ++i)
        inputs.push_back(read(operation.inputs[i], box_read(graph_, operation, i)));
      const Box box = box_written(graph_, operation);
      const TensorId output = operation.output();
      Array result(graph_.type_of(output), box.shape, valid_part(output, box));
      compute(operation, inputs, result);
      write(operation, box, result);
      for (const TensorId input : operation.inputs) {
        const StorageId root = graph_.root_of(input);
        if (usage_[root].last_use == time && graph_.storages[root].role == Role::internal)
          memory_[root] = std::vector<std::byte>();
      }
      ++time;
    }
  }

 private:
  [[nodiscard]] Shape valid_part(TensorId id, const Box& box) const {
    const Tensor& tensor = graph_.tensors[id];
    Shape valid = box.shape;
    for (std::size_t axis = 0; axis < tensor.valid.size(); ++axis) {
      const std::int64_t end =
          tensor.offset[axis] + tensor.valid[axis].at(batch_, tensor.shape[axis]);
      valid[axis] = std::clamp<std::int64_t>(end - box.offset[axis], 0, box.shape[axis]);
    }
    return valid;
  }

  /// Calls `visit(index, element)` for the first `extents` of a box.
  template <class Visit>
  void for_each_element(TensorId tensor, const Box& box, const Shape& extents, Visit visit) {
    const Storage& storage = graph_.storage_of(tensor);
    const Alias layout = layout_of(graph_, graph_.tensors[tensor].storage, box.offset);
    std::vector<std::byte>& memory = memory_of(layout.root);
    for_each_index(extents, [&](const Shape& at) {
      const std::int64_t offset =
          storage.nz
              ? nz_offset(storage, plus(at, box.offset))
              : std::inner_product(at.begin(), at.end(), layout.strides.begin(), layout.offset);
      visit(at, &memory[offset * size_of(storage.type)]);
    });
  }

  Array read(TensorId tensor, const Box& box) {
    Array array(graph_.type_of(tensor), box.shape, valid_part(tensor, box));
    for_each_element(tensor, box, array.valid, [&](const Shape& at, const std::byte* element) {
      array[at] = load(element, array.type);
    });
    return array;
  }

  void write(const Operation& operation, const Box& box, Array& result) {
    const DataType type = graph_.type_of(operation.output());
    const bool combines = operation.reads_output() || summed_[graph_.root_of(operation.output())];
    const Elementwise function = operation.kind == Kind::atomic_rmw ? operation.function : add;
    for_each_element(
        operation.output(), box, result.valid, [&](const Shape& at, std::byte* element) {
          Number number = result[at];
          if (!is_float(type) || !is_float(result.type))
            number = convert(number, result.type, type);
          store(element, type,
                combines ? evaluate(function, type, load(element, type), number) : number);
        });
  }

  const Graph& graph_;
  std::int64_t batch_;
  std::vector<Usage> usage_;
  std::vector<std::vector<std::byte>> memory_;
  std::vector<bool> summed_;
};

}  // namespace

void interpret(Graph graph, std::int64_t batch, std::span<const ConstBuffer> inputs,
               std::span<const Buffer> outputs) {
  if (std::ranges::any_of(graph.operations, &Operation::is_collective))
    refuse("a graph with collectives needs its peers, so it cannot be interpreted; compile it");
  // A tile's sums are wide also before the cube attributes say so.
  for (const Operation& operation : graph.operations) {
    if (operation.multiplies() && graph.space_of(operation.output()) == Space::l0c &&
        !graph.storage_of(operation.output()).alias &&
        size_of(graph.type_of(operation.output())) < 4)
      graph.storage_of(operation.output()).type =
          accumulator_for(graph.type_of(operation.inputs[0]));
  }
  Interpreter interpreter(graph, batch);
  const auto bring = [&](Role role, const auto& buffers) {
    for (std::size_t i = 0; const StorageId port : graph.ports(role)) {
      const ConstBuffer buffer = buffers[i++];
      std::copy_n(static_cast<const std::byte*>(buffer.data), plait::bytes_of(buffer),
                  interpreter.memory_of(port).begin());
    }
  };
  bring(Role::input, inputs);
  bring(Role::output, outputs);
  interpreter.run();
  for (std::size_t i = 0; const StorageId port : graph.ports(Role::output)) {
    const Buffer buffer = outputs[i++];
    std::copy_n(interpreter.memory_of(port).begin(), plait::bytes_of(buffer),
                static_cast<std::byte*>(buffer.data));
  }
}

}  // namespace plait::ir
