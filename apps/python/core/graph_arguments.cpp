#include "apps/python/core/graph_arguments.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <climits>
#include <optional>

#include "apps/python/core/errors.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

std::optional<DataType> type_named(const std::string& name) {
  if (name == "bool") return DataType::uint8;
  for (const TypeTraits& row : type_traits) {
    if (name == row.name || name == row.python_name) return row.type;
  }
  return std::nullopt;
}

/// As it is given if Plait knows it so, and otherwise as NumPy calls it.
std::string known_name(nb::handle dtype) {
  std::string name = text_of(dtype);
  if (name.starts_with("torch.")) name.erase(0, name.find('.') + 1);
  try {
    if (!type_named(name) && !dtype.is_none())
      name = nb::str(nb::module_::import_("numpy").attr("dtype")(dtype)).c_str();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
  }
  return name;
}

}  // namespace

DataType type_of(nb::handle dtype) {
  const std::optional<DataType> type = type_named(known_name(dtype));
  if (!type) {
    std::string names = "bool";
    for (const TypeTraits& row : type_traits) (names += ", ") += row.python_name;
    refuse_type("dtype is " + quoted(dtype) + "; give " + names);
  }
  return *type;
}

bool names_bool(nb::handle dtype) { return known_name(dtype) == "bool"; }

Tensor read_as(nb::handle dtype, const Tensor& bytes) {
  return names_bool(dtype) ? bytes.not_equal(0) : bytes;
}

DataType type_of(const Array& array, const char* role) {
  if (array.element.kind != Element::Kind::number && array.element.kind != Element::Kind::boolean)
    refuse_type(std::string(role) + " is " + array.element.name() + ", which no graph takes");
  return array.element.type;
}

std::string dtype_name(DataType type) { return Element{.type = type}.name(); }

nb::object decoded(const std::string& bytes) {
  return nb::bytes(bytes.data(), bytes.size()).attr("decode")("utf-8", "backslashreplace");
}

Shape integers_of(nb::handle value, const char* role) {
  if (value.is_none()) return {};
  const nb::object items =
      PySequence_Check(value.ptr()) != 0 ? nb::borrow(value) : nb::object(nb::make_tuple(value));
  Shape numbers;
  for (const nb::handle item : items) {
    if (PyIndex_Check(item.ptr()) == 0)
      refuse_type(std::string(role) + " is " + quoted(value) + "; give integers");
    numbers.push_back(PyNumber_AsSsize_t(item.ptr(), nullptr));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return numbers;
}

Size size_from(nb::handle value, const char* role) {
  if (nb::isinstance<Size>(value)) return nb::cast<Size>(value);
  if (nb::isinstance<nb::str>(value)) return text_of(value);
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value).integer();
  if (PyIndex_Check(value.ptr()) == 0)
    refuse_type(std::string(role) + " has " + quoted(value) + "; give integers, or names of sizes");
  return integers_of(nb::make_tuple(value), role)[0];
}

Sizes sizes_of(nb::handle value, const char* role) {
  if (value.is_none()) return {};
  if (PySequence_Check(value.ptr()) == 0 || nb::isinstance<nb::str>(value) ||
      nb::isinstance<Tensor>(value))
    return {size_from(value, role)};
  Sizes sizes;
  for (const nb::handle item : value) sizes.push_back(size_from(item, role));
  return sizes;
}

Tensor::OrNumber operand_of(nb::handle value) {
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  if (nb::isinstance<Size>(value)) return nb::cast<Size>(value);
  const nb::module_ numbers = nb::module_::import_("numbers");
  if (!nb::isinstance(value, numbers.attr("Real"))) {
    refuse_type(std::string("an operand is a ") + nb::inst_name(value).c_str() +
                "; give a tensor or a number, and pass an array through Graph.constant, or to a "
                "kernel as an argument");
  }
  if (!nb::isinstance(value, numbers.attr("Integral")))
    return static_cast<double>(nb::float_(value));
  const nb::int_ whole(value);
  if (std::int64_t small = 0; nb::try_cast(whole, small)) return small;
  if (!nb::float_(whole).equal(whole))
    refuse_value(quoted(whole) + " is past int64; pass it through Graph.constant, or as a float");
  return static_cast<double>(nb::float_(whole));
}

nb::handle either(nb::handle numpy, nb::handle torch, const char* names) {
  if (!numpy.is_none() && !torch.is_none())
    refuse_type(std::string("give ") + names + ", not both");
  return numpy.is_none() ? torch : numpy;
}

std::optional<int> axis_or_dim(nb::handle axis, nb::handle dim) {
  const nb::handle given = either(axis, dim, "axis or dim");
  if (given.is_none()) return std::nullopt;
  return static_cast<int>(
      std::clamp<std::int64_t>(integers_of(nb::make_tuple(given), "axis")[0], INT_MIN, INT_MAX));
}

nb::object object_of(const Size& size) {
  return size.is_constant() ? nb::cast(size.value()) : nb::cast(size);
}

nb::tuple tuple_of(const Sizes& sizes) {
  nb::list items;
  for (const Size& size : sizes) items.append(object_of(size));
  return nb::tuple(items);
}

nb::tuple tuple_of(const Shape& shape) { return nb::tuple(nb::cast(shape)); }

}  // namespace plait::python
