// `plait.Size`.

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "apps/python/core/graph.hpp"
#include "apps/python/core/graph_arguments.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

using SizeArithmetic = Size (*)(const Size&, const Size&);

/// Another operand, such as a tensor, gets its own turn.
nb::object combine_sizes(SizeArithmetic apply, nb::handle a, nb::handle b) {
  const auto is_size = [](nb::handle value) {
    return nb::isinstance<Size>(value) || PyIndex_Check(value.ptr()) != 0;
  };
  if (!is_size(a) || !is_size(b)) return nb::borrow(Py_NotImplemented);
  return object_of(apply(size_from(a, "an operand"), size_from(b, "an operand")));
}

}  // namespace

void bind_size(nb::module_& module) {
  nb::class_<Size> type(
      module, "Size",
      "An extent that is known only when a graph runs: a name, or an expression of names.");
  type.def(nb::init<const std::string&>(), "text"_a);
  const auto bind = [&](const std::string& name, SizeArithmetic apply) {
    type.def(("__" + name + "__").c_str(), [apply](nb::handle self, nb::handle other) {
      return combine_sizes(apply, self, other);
    });
    type.def(("__r" + name + "__").c_str(), [apply](nb::handle self, nb::handle other) {
      return combine_sizes(apply, other, self);
    });
  };
  bind("add", [](const Size& a, const Size& b) { return a + b; });
  bind("sub", [](const Size& a, const Size& b) { return a - b; });
  bind("mul", [](const Size& a, const Size& b) { return a * b; });
  bind("floordiv", [](const Size& a, const Size& b) { return a / b; });
  bind("mod", [](const Size& a, const Size& b) { return a % b; });
  type.def("__neg__", [](const Size& self) { return object_of(-self); });
  type.def_static("min", [](nb::handle a, nb::handle b) {
    return object_of(Size::min(size_from(a, "a"), size_from(b, "b")));
  });
  type.def_static("max", [](nb::handle a, nb::handle b) {
    return object_of(Size::max(size_from(a, "a"), size_from(b, "b")));
  });
  type.def(
      "__eq__",
      [](const Size& self, nb::handle other) {
        return nb::isinstance<Size>(other) ? self == nb::cast<Size>(other)
                                           : self.is_constant() && object_of(self).equal(other);
      },
      "other"_a.none());
  type.def("__hash__", [](const Size& self) {
    return nb::hash(self.is_constant() ? object_of(self) : nb::cast(self.text()));
  });
  type.def("__str__", &Size::text);
  type.def("__repr__", [](const Size& self) { return "Size('" + self.text() + "')"; });
  type.def_prop_ro("names", &Size::names);
  type.def(
      "at",
      [](const Size& self, const std::map<std::string, std::int64_t>& values) {
        std::vector<SizeValue> known;
        known.reserve(values.size());
        for (const auto& [name, value] : values) known.push_back({name, value});
        return self.at(known);
      },
      "values"_a, "Its value, given those of its names.");
}

}  // namespace plait::python
