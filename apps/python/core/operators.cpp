// Makes each registered operator a method of `plait.Tensor`.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "apps/python/core/errors.hpp"
#include "apps/python/core/graph.hpp"
#include "apps/python/core/graph_arguments.hpp"
#include "apps/python/core/runtime.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

Attribute attribute_from(nb::handle value, const std::string& name) {
  if (nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value))
    return sizes_of(value, name.c_str());
  if (PyIndex_Check(value.ptr()) == 0 &&
      nb::isinstance(value, nb::module_::import_("numbers").attr("Real")))
    return static_cast<double>(nb::float_(value));
  return size_from(value, name.c_str());
}

/// Gives the only result, or else a tuple; or None if the operator only writes in place.
nb::object call_operator(const OperatorInfo& info, const Tensor& self, const nb::args& given,
                         const nb::kwargs& keywords) {
  std::vector<Tensor> others;
  std::size_t next = 0;
  for (; info.inputs == 0 && next < given.size() && nb::isinstance<Tensor>(given[next]); ++next)
    others.push_back(nb::cast<Tensor>(given[next]));
  nb::dict named;
  for (std::size_t parameter = 1; next < given.size(); ++next, ++parameter) {
    if (parameter == info.parameters.size())
      refuse_type("too many arguments for " + info.help.substr(0, info.help.find('\n')));
    named[info.parameters[parameter].c_str()] = given[next];
  }
  for (const auto [name, value] : keywords) {
    if (named.contains(name)) refuse_type(info.name + " got " + quoted(name) + " twice");
    named[name] = value;
  }
  for (std::size_t input = 1; input < info.inputs; ++input) {
    const nb::object tensor = named.attr("pop")(info.parameters[input], nb::none());
    if (!nb::isinstance<Tensor>(tensor))
      refuse_type(info.name + " needs a tensor as " + info.parameters[input]);
    others.push_back(nb::cast<Tensor>(tensor));
  }
  Attributes attributes;
  for (const auto [key, value] : named) {
    const std::string name = text_of(key);
    attributes[name] = attribute_from(value, name);
  }
  const std::vector<Tensor> results = self.call(info.name, others, attributes);
  if (results.size() > 1) return nb::tuple(nb::cast(results));
  return results.empty() ? nb::none() : nb::cast(results[0]);
}

/// A plugin's operators are known only once the runtime has started.
nb::object plugin_method(const Tensor& self, const std::string& name) {
  if (!name.starts_with('_')) {
    Graph graph = self.graph();
    graph.use_operators_of(process_runtime());
    for (const OperatorInfo& info : graph.operators()) {
      if (info.name != name) continue;
      return nb::cpp_function(
          [info, self](const nb::args& given, const nb::kwargs& keywords) {
            return call_operator(info, self, given, keywords);
          },
          info.help.c_str());
    }
  }
  throw nb::attribute_error(("a plait.Tensor has no method or operator '" + name + "'").c_str());
}

}  // namespace

void bind_operators() {
  auto type = nb::borrow<nb::class_<Tensor>>(nb::type<Tensor>());
  for (const OperatorInfo& info : Graph().operators()) {
    if (nb::hasattr(type, info.name.c_str())) continue;
    type.def(
        info.name.c_str(),
        [info](const Tensor& self, const nb::args& given, const nb::kwargs& keywords) {
          return call_operator(info, self, given, keywords);
        },
        info.help.c_str());
  }
  type.def("__getattr__", plugin_method);
}

}  // namespace plait::python
