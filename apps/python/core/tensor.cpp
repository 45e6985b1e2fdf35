// `plait.Tensor`.

#include "plait/tensor.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <climits>

#include "apps/python/core/errors.hpp"
#include "apps/python/core/graph.hpp"
#include "apps/python/core/graph_arguments.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

using Operand = Tensor::OrNumber;
using TensorClass = nb::class_<Tensor>;

Operand operand_of(nb::handle value) {
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  if (nb::isinstance<Size>(value)) return nb::cast<Size>(value);
  const nb::module_ numbers = nb::module_::import_("numbers");
  if (!nb::isinstance(value, numbers.attr("Real"))) {
    refuse_type(std::string("an operand is a ") + nb::inst_name(value).c_str() +
                "; give a tensor or a number, and pass an array through Graph.constant");
  }
  if (!nb::isinstance(value, numbers.attr("Integral")))
    return static_cast<double>(nb::float_(value));
  const nb::int_ whole(value);
  if (std::int64_t small = 0; nb::try_cast(whole, small)) return small;
  if (!nb::float_(whole).equal(whole))
    refuse_value(quoted(whole) + " is past int64; pass it through Graph.constant, or as a float");
  return static_cast<double>(nb::float_(whole));
}

/// To C++ no axes means all, so an empty sequence must not get there.
Tensor::Axes axes_of(nb::handle value, const char* role) {
  Tensor::Axes axes;
  for (const std::int64_t axis : integers_of(value, role))
    axes.push_back(static_cast<int>(std::clamp<std::int64_t>(axis, INT_MIN, INT_MAX)));
  if (axes.empty() && !value.is_none())
    refuse_value(std::string(role) + " is empty; give at least one axis, or None");
  return axes;
}

void bind_arithmetic(TensorClass& type) {
  struct Arithmetic {
    const char* name;
    const char* reflected;
    Tensor (*apply)(const Operand&, const Operand&);
  };
  for (const Arithmetic each : {
           Arithmetic{"__add__", "__radd__",
                      [](const Operand&x, const Operand&y) { return x + y; }},
           Arithmetic{"__sub__", "__rsub__",
                      [](const Operand&x, const Operand&y) { return x - y; }},
           Arithmetic{"__mul__", "__rmul__",
                      [](const Operand&x, const Operand&y) { return x * y; }},
           Arithmetic{"__truediv__", "__rtruediv__",
                      [](const Operand&x, const Operand&y) { return x / y; }},
       }) {
    type.def(each.name,
             [each](const Tensor& self, nb::handle y) { return each.apply(self, operand_of(y)); });
    type.def(each.reflected,
             [each](const Tensor& self, nb::handle x) { return each.apply(operand_of(x), self); });
  }
  type.def("__neg__", [](const Tensor& self) { return -self; });
}

void bind_elementwise(TensorClass& type) {
  using Unary = std::pair<const char*, Tensor (Tensor::*)() const>;
  for (const auto& [name, method] : std::initializer_list<Unary>{{"abs", &Tensor::abs},
                                                                 {"__abs__", &Tensor::abs},
                                                                 {"relu", &Tensor::relu},
                                                                 {"exp", &Tensor::exp},
                                                                 {"log", &Tensor::log},
                                                                 {"sqrt", &Tensor::sqrt},
                                                                 {"rsqrt", &Tensor::rsqrt},
                                                                 {"tanh", &Tensor::tanh},
                                                                 {"erf", &Tensor::erf},
                                                                 {"sigmoid", &Tensor::sigmoid},
                                                                 {"gelu", &Tensor::gelu},
                                                                 {"silu", &Tensor::silu}})
    type.def(name, method);
  using Binary = std::pair<const char*, Tensor (Tensor::*)(const Operand&) const>;
  for (const Binary& each : std::initializer_list<Binary>{{"minimum", &Tensor::min},
                                                          {"maximum", &Tensor::max},
                                                          {"xdivy", &Tensor::xdivy},
                                                          {"xlogy", &Tensor::xlogy},
                                                          {"__pow__", &Tensor::pow},
                                                          {"__eq__", &Tensor::equal},
                                                          {"__ne__", &Tensor::not_equal},
                                                          {"__lt__", &Tensor::less},
                                                          {"__le__", &Tensor::less_equal},
                                                          {"__gt__", &Tensor::greater},
                                                          {"__ge__", &Tensor::greater_equal}}) {
    type.def(each.first, [method = each.second](const Tensor& self, nb::handle other) {
      return (self.*method)(operand_of(other));
    });
  }
  type.def(
      "where",
      [](const Tensor& self, nb::handle yes, nb::handle no) {
        return self.where(operand_of(yes), operand_of(no));
      },
      "yes"_a, "no"_a, "yes where this uint8 tensor is not 0, and elsewhere no.");
  type.def(
      "cast",
      [](const Tensor& self, nb::handle dtype) {
        return names_bool(dtype) ? self.not_equal(0) : self.cast(type_of(dtype));
      },
      "dtype"_a, "A float becomes an integer by truncation, saturating, and NaN becomes 0.");
}

void bind_reductions(TensorClass& type) {
  using Fold = std::pair<const char*, Tensor (Tensor::*)(const Tensor::Axes&, bool) const>;
  for (const Fold& each :
       {Fold{"sum", &Tensor::sum}, Fold{"mean", &Tensor::mean}, Fold{"max", &Tensor::amax}}) {
    type.def(
        each.first,
        [method = each.second](const Tensor& self, nb::handle axis, bool keepdims) {
          return (self.*method)(axes_of(axis, "axis"), keepdims);
        },
        "axis"_a = nb::none(), nb::kw_only(), "keepdims"_a = false);
  }
  type.def("cumsum", &Tensor::cumsum, "axis"_a = -1);
}

Tensor matmul(const Tensor& self, const Tensor& right, bool transpose_left, bool transpose_right,
              nb::handle dtype, bool nz) {
  return self.matmul(right, {transpose_left, transpose_right,
                             dtype.is_none() ? std::nullopt : std::optional(type_of(dtype)), nz});
}

void bind_layouts(TensorClass& type) {
  type.def(
      "view",
      [](const Tensor& self, nb::handle shape, nb::handle offset) {
        return self.view(sizes_of(shape, "shape"), sizes_of(offset, "offset"));
      },
      "shape"_a, "offset"_a, "The window of this shape at this offset.");
  type.def(
      "reshape",
      [](const Tensor& self, nb::handle shape) { return self.reshape(sizes_of(shape, "shape")); },
      "shape"_a);
  type.def(
      "transpose",
      [](const Tensor& self, nb::handle axes) { return self.transpose(axes_of(axes, "axes")); },
      "axes"_a = nb::none(), "Axis i of the result is axes[i]. None swaps the last two.");
  type.def(
      "expand",
      [](const Tensor& self, nb::handle shape) { return self.expand(sizes_of(shape, "shape")); },
      "shape"_a, "Broadcasts to this shape. Nothing is stored for it.");
  type.def(
      "write",
      [](const Tensor& self, const Tensor& value, nb::handle offset) {
        self.write(value,
                   offset.is_none() ? Sizes(self.sizes().size()) : sizes_of(offset, "offset"));
      },
      "value"_a, "offset"_a = nb::none(), "In place: overwrites the window at this offset.");
  type.def("gather", &Tensor::gather, "indices"_a, "The rows that int32 or int64 indices name.");
}

}  // namespace

void bind_tensor(nb::module_& module) {
  TensorClass type(module, "Tensor",
                   "A value in a Graph. Each method adds an operation to that graph.");
  type.def_prop_ro("dtype", [](const Tensor& self) { return dtype_name(self.type()); });
  type.def_prop_ro("shape", [](const Tensor& self) { return tuple_of(self.sizes()); });
  type.def("__repr__", [](const Tensor& self) {
    return "<plait.Tensor " + dtype_name(self.type()) + " " + quoted(tuple_of(self.sizes())) + ">";
  });
  type.def("__bool__", [](const Tensor& /*self*/) -> bool {
    refuse_type("a tensor has no value while its graph is built; choose with where()");
  });
  // NumPy's scalars and arrays then leave `x * tensor` to the tensor.
  type.attr("__array_ufunc__") = nb::none();
  type.def("__matmul__",
           [](const Tensor& self, const Tensor& right) { return self.matmul(right); });
  type.def("matmul", matmul, "right"_a, nb::kw_only(), "transpose_left"_a = false,
           "transpose_right"_a = false, "dtype"_a = nb::none(), "nz"_a = false,
           "The result has the operands' dtype if they are floats, and otherwise int32.");
  bind_arithmetic(type);
  bind_elementwise(type);
  bind_reductions(type);
  bind_layouts(type);
}

}  // namespace plait::python
