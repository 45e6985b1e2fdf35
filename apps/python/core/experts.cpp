#include "apps/python/core/experts.hpp"

#include <cxxabi.h>

#include <initializer_list>
#include <string>

#include "apps/python/core/card.hpp"
#include "apps/python/core/communicator.hpp"
#include "apps/python/core/errors.hpp"
#include "apps/python/core/graph_arguments.hpp"
#include "apps/python/core/graph_groups.hpp"
#include "apps/python/core/imported_torch.hpp"
#include "apps/python/core/numbers.hpp"
#include "apps/python/core/packing.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

std::string text_of_shape(const Shape& shape) { return quoted(tuple_of(shape)); }

/// An argument with two axes.
struct Matrix {
  Matrix() = default;
  Matrix(nb::handle given, Use use, const char* role)
      : object(is_python_value(given) && use != Use::write ? array_of_value(given, nullptr)
                                                           : nb::borrow(given)),
        array(borrow_array(object, use, role)) {
    if (array.shape.size() != 2) {
      refuse_value(std::string(role) + " has the shape " + text_of_shape(array.shape) +
                   ", but needs two axes; reshape it");
    }
    if (array.needs_packing()) packed = room_for(array);
  }

  [[nodiscard]] Buffer buffer() const {
    Buffer whole = array.buffer();
    if (packed) whole.data = packed.get();
    return whole;
  }

  nb::object object;
  Array array;
  PackedCopy packed;
};

/// The arrays of one dispatch or combine. Make and destroy it with the GIL.
class ExpertArrays {
 public:
  struct Given {
    nb::handle input;
    nb::handle choices;
    nb::handle experts;
    nb::handle out;
    /// A call that blocks may pack its inputs, and make its rows once it knows their number.
    bool is_blocking = true;
  };

  ExpertArrays(const Given& given, const char* role)
      : use_(given.is_blocking ? Use::read_any_order : Use::read),
        input_(given.input, use_, role),
        choices_(given.choices, use_, "choices"),
        experts_(count_of(given.experts, "experts")) {
    require_numbers(choices_, "choices", "int32 or int64");
    if (given.out.is_none()) return;
    output_ = {given.out, Use::write, "out"};
    if (output_.array.element != input_.array.element) {
      refuse_type(std::string(role) + " has elements of " + input_.array.element.name() +
                  ", but out of " + output_.array.element.name());
    }
    require_shape(output_, "out", {output_.array.shape[0], width()});
  }

  void prepare_dispatch(int ranks) {
    require_shape(choices_, "choices", {input_.array.shape[0], choices_.array.shape[1]});
    if (!output_.object.is_valid() && use_ == Use::read)
      refuse_value("a dispatch that does not block needs out, with room for all its rows");
    // So many are refused when the call is made.
    constexpr std::size_t most_counts = std::size_t{1} << 20U;
    const auto own = static_cast<std::int64_t>(std::min(experts_ / ranks, most_counts));
    counts_object_ = new_array({own}, "int64");
    counts_ = borrow_array(counts_object_, Use::write, "counts");
  }

  void prepare_combine(nb::handle weights) {
    require_numbers(input_, "rows", "real floats");
    if (!weights.is_none()) {
      weights_ = {weights, use_, "weights"};
      require_numbers(weights_, "weights", "real floats");
      require_shape(weights_, "weights", choices_.array.shape);
    }
    const Shape shape{choices_.array.shape[0], width()};
    if (!output_.object.is_valid()) output_ = {new_array(shape), Use::write, "out"};
    require_shape(output_, "out", shape);
  }

  [[nodiscard]] std::optional<OnCard> card() const {
    std::optional<OnCard> all;
    for (const Matrix* each : {&input_, &choices_, &weights_, &output_})
      join_card(all, each->array.card);
    return all;
  }

  [[nodiscard]] bool needs_packing() const {
    return input_.packed || choices_.packed || weights_.packed;
  }

  /// Without the GIL.
  Event call(Communicator& group, const CallOptions& how) {
    for (const Matrix* each : {&input_, &choices_, &weights_}) {
      if (each->packed) Packing::pack(each->array, each->packed.get()).run_to_end();
    }
    const Routing routing{choices_.buffer(), static_cast<std::size_t>(choices_.array.shape[1]),
                          experts_, width() * input_.array.element.width};
    if (!counts_object_.is_valid())
      return group.combine(input_.buffer(), routing, weights_.buffer(), output_.buffer(), how);
    if (output_.object.is_valid())
      return group.dispatch(input_.buffer(), routing, output_.buffer(), counts_.buffer(), how);
    return group.dispatch(
        input_.buffer(), routing, [this](std::size_t rows) { return make_rows(rows); },
        counts_.buffer(), how);
  }

  [[nodiscard]] nb::object result() const {
    if (!counts_object_.is_valid()) return output_.object;
    return nb::make_tuple(output_.object, counts_object_);
  }

 private:
  [[nodiscard]] std::int64_t width() const { return input_.array.shape[1]; }

  static void require_numbers(const Matrix& matrix, const std::string& role, const char* wanted) {
    if (matrix.array.element.kind != Element::Kind::number)
      refuse_type(role + " has elements of " + matrix.array.element.name() + ", not " + wanted);
  }

  static void require_shape(const Matrix& matrix, const std::string& role, const Shape& shape) {
    if (matrix.array.shape == shape) return;
    refuse_value(role + " has the shape " + text_of_shape(matrix.array.shape) + ", but needs " +
                 text_of_shape(shape));
  }

  /// Of the input's library, and by default of its dtype.
  nb::object new_array(const Shape& shape, const char* dtype = nullptr) const {
    const nb::handle model = input_.object;
    if (const Torch* torch = Torch::find(); torch != nullptr && torch->is_tensor(model)) {
      return model.attr("new_empty")(
          tuple_of(shape),
          "dtype"_a = dtype != nullptr ? nb::object(torch->module.attr(dtype)) : nb::none());
    }
    const nb::object numpy = nb::module_::import_("numpy");
    if (dtype != nullptr) return numpy.attr("empty")(tuple_of(shape), dtype);
    if (input_.array.card) refuse_value("arrays on a card that are not torch's need out");
    return numpy.attr("empty")(tuple_of(shape), numpy.attr("asarray")(model).attr("dtype"));
  }

  /// In the middle of a blocking call, on its thread.
  void* make_rows(std::size_t rows) {
    try {
      const nb::gil_scoped_acquire gil;
      try {
        output_ = {new_array({static_cast<std::int64_t>(rows), width()}), Use::write, "out"};
      } catch (const nb::python_error& error) {
        throw Error(ErrorKind::system, "dispatch cannot make an array for " + std::to_string(rows) +
                                           " rows: " + nb::str(error.value()).c_str());
      }
    } catch (const abi::__forced_unwind&) {
      park_thread();
    }
    return output_.array.data;
  }

  Use use_;
  Matrix input_;
  Matrix choices_;
  Matrix weights_;
  Matrix output_;
  std::size_t experts_;
  /// Only a dispatch has them.
  nb::object counts_object_;
  Array counts_;
};

nb::object run_on(Membership& self, const std::shared_ptr<ExpertArrays>& arrays, nb::handle timeout,
                  bool blocking) {
  Loan loan;
  loan.input.card = arrays->card();
  loan.make_result = nb::cpp_function([arrays] { return arrays->result(); });
  const auto make = [&](Communicator& group, const CallOptions& how) {
    if (arrays->needs_packing()) self.group.await_queued();
    return arrays->call(group, how);
  };
  return self.run(std::move(loan), timeout, blocking,
                  [&](Loan& /*loan*/, bool queued, const CallOptions& how) {
                    return self.group.collective(queued, how, make);
                  });
}

nb::object dispatch_tokens(Membership& self, nb::handle tokens, nb::handle choices, nb::handle out,
                           nb::handle experts, nb::handle timeout, bool blocking) {
  const auto arrays = std::make_shared<ExpertArrays>(
      ExpertArrays::Given{tokens, choices, experts, out, blocking}, "tokens");
  arrays->prepare_dispatch(self.size);
  return run_on(self, arrays, timeout, blocking);
}

nb::object combine_rows(Membership& self, nb::handle rows, nb::handle choices, nb::handle weights,
                        nb::handle out, nb::handle experts, nb::handle timeout, bool blocking) {
  const auto arrays = std::make_shared<ExpertArrays>(
      ExpertArrays::Given{rows, choices, experts, out, blocking}, "rows");
  arrays->prepare_combine(weights);
  return run_on(self, arrays, timeout, blocking);
}

/// A backend of torch is of another extension module, as the groups of a graph may be.
nb::object run_on_backend(nb::handle backend, ExpertArrays& arrays) {
  const GraphGroups groups(backend);
  CallOptions how;
  if (const auto card = arrays.card()) how.after = card->stream;
  without_gil(
      [&] { groups.in_turn([&] { arrays.call(*groups.communicators().begin()->second, how); }); });
  return arrays.result();
}

nb::object dispatch_on(nb::handle backend, nb::handle tokens, nb::handle choices, nb::handle out,
                       nb::handle experts) {
  ExpertArrays arrays({tokens, choices, experts, out}, "tokens");
  arrays.prepare_dispatch(nb::cast<int>(backend.attr("size")()));
  return run_on_backend(backend, arrays);
}

nb::object combine_on(nb::handle backend, nb::handle rows, nb::handle choices, nb::handle weights,
                      nb::handle experts) {
  ExpertArrays arrays({rows, choices, experts, nb::none()}, "rows");
  arrays.prepare_combine(weights);
  return run_on_backend(backend, arrays);
}

}  // namespace

void bind_experts(nb::module_& module) {
  auto type = nb::borrow<nb::class_<Membership>>(module.attr("Communicator"));
  bind_call(type, "dispatch", dispatch_tokens,
            "Sends each token to the experts that it chose. Returns the rows of this rank's "
            "experts, one expert after the other, and how many each has.",
            "tokens"_a, "choices"_a, "out"_a = nb::none(), nb::kw_only(), "experts"_a);
  bind_call(type, "combine", combine_rows,
            "Sends the rows of a dispatch back, and returns each token's weighted sum.", "rows"_a,
            "choices"_a, "weights"_a = nb::none(), "out"_a = nb::none(), nb::kw_only(),
            "experts"_a);
  module.def("dispatch_on", dispatch_on, "backend"_a, "tokens"_a, "choices"_a, "out"_a.none(),
             "experts"_a);
  module.def("combine_on", combine_on, "backend"_a, "rows"_a, "choices"_a, "weights"_a.none(),
             "experts"_a);
}

}  // namespace plait::python
