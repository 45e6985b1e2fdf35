// nanobind has no hook for arguments that fit no signature. But CPython calls a function through a
// pointer in the object, so that is replaced by one that looks at what a failed call has raised. A
// call that succeeds pays one more jump.

#include "apps/python/core/mistakes.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "apps/python/core/errors.hpp"
#include "apps/python/core/gil.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

/// nanobind's own entry points: it has one for each of a few kinds of parameter list.
std::array<vectorcallfunc, 16> original_entries{};

bool lists_signatures(const nb::python_error& error) {
  return error.type().is(PyExc_TypeError) &&
         text_of(error.value()).find("(): incompatible function arguments.") != std::string::npos;
}

[[gnu::cold]] void replace_error(nb::handle function, PyObject* const* values, std::size_t flagged,
                                 nb::handle names) {
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) return;
  try {
    nb::python_error original;
    if (!lists_signatures(original)) return original.restore();
    nb::list arguments;
    nb::dict keywords;
    // CPython and nanobind keep flags in the high bits.
    for (auto left = static_cast<std::uint32_t>(flagged); left > 0; --left)
      arguments.append(nb::handle(*values++));
    for (const nb::handle name : names.is_valid() ? nb::borrow<nb::tuple>(names) : nb::tuple())
      keywords[name] = nb::handle(*values++);
    const nb::object error =
        nb::module_::import_("plait._mistakes").attr("explain")(function, arguments, keywords);
    PyErr_SetObject(error.type().ptr(), error.ptr());
  } catch (const abi::__forced_unwind&) {
    park_thread();
  } catch (nb::python_error& error) {
    error.restore();
  }
}

template <std::size_t place>
PyObject* explaining_entry(PyObject* function, PyObject* const* values, std::size_t flagged,
                           PyObject* names) {
  PyObject* result = std::get<place>(original_entries)(function, values, flagged, names);
  if (result == nullptr) replace_error(function, values, flagged, names);
  return result;
}

template <std::size_t... places>
constexpr auto explaining_entries(std::index_sequence<places...> /*places*/) {
  return std::array{&explaining_entry<places>...};
}

void replace_entry(nb::handle function) {
  constexpr auto replacements =
      explaining_entries(std::make_index_sequence<original_entries.size()>());
  auto& entry = *reinterpret_cast<vectorcallfunc*>(reinterpret_cast<char*>(function.ptr()) +
                                                   Py_TYPE(function.ptr())->tp_vectorcall_offset);
  if (std::ranges::count(replacements, entry) != 0) return;  // It has two names.
  std::size_t place = 0;
  while (original_entries.at(place) != nullptr && original_entries.at(place) != entry) ++place;
  original_entries.at(place) = std::exchange(entry, replacements.at(place));
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the classes are nested.
void replace_entries_in(nb::handle scope) {
  for (const nb::handle member : scope.attr("__dict__").attr("values")()) {
    if (member.is_type()) {
      replace_entries_in(member);
    } else if (nb::hasattr(member.type(), "__nb_signature__")) {
      replace_entry(member);
    }
  }
}

}  // namespace

void explain_mistakes(nb::module_& module) {
  replace_entries_in(module);
  nb::module_::import_("plait._mpi4py_names").attr("add_to")(module);
}

}  // namespace plait::python
