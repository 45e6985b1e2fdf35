#include "apps/python/core/errors.hpp"

#include <string_view>

#include "apps/python/error_kinds.hpp"
#include "plait/error.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

// Looked up once and kept, since raising must run no Python code: that could hand over the GIL, and
// at exit a daemon thread would then be ended in the middle of a C++ handler.
nb::handle plain_error;
nb::handle value_error;
nb::handle type_error;

void set_error(nb::handle type, ErrorKind kind, std::string_view message) {
  // A message may quote a path or a peer's text, which need not be UTF-8.
  const nb::object text =
      nb::bytes(message.data(), message.size()).attr("decode")("utf-8", "backslashreplace");
  PyErr_SetObject(type.ptr(), type(name_of(kind), text).ptr());
}

/// For a mismatch. The earlier calls that its message lists say nothing about the mistake.
std::string_view advice_on(std::string_view message) {
  const std::string_view mistake = message.substr(0, message.find("[last calls"));
  const auto says = [&](const std::string& text) {
    return mistake.find(text) != std::string::npos;
  };
  if (says("holding Python ")) {
    return "\nIn one call, all ranks must give arrays, or all as many numbers, or all objects. A "
           "collective on numbers or objects shows as an all_gather of bytes.";
  }
  for (const std::string call : {"called gather", "called scatter"}) {
    if (says(call + " #") && says(call + "_v #"))
      return "\nIf the root gives counts, all ranks must. One that does not know them gives "
             "counts=().";
  }
  return {};
}

std::string with_advice(const Error& error) {
  std::string message = error.what();
  if (error.kind() == ErrorKind::mismatch) message += advice_on(message);
  return message;
}

}  // namespace

void refuse_value(const std::string& message) { throw Error(ErrorKind::invalid_argument, message); }

void refuse_type(const std::string& message) {
  set_error(type_error, ErrorKind::invalid_argument, message);
  throw nb::python_error();
}

std::string text_of(nb::handle value) {
  const auto text = nb::steal<nb::bytes>(
      PyUnicode_AsEncodedString(nb::str(value).ptr(), "utf-8", "backslashreplace"));
  if (!text.is_valid()) throw nb::python_error();
  return {text.c_str(), text.size()};
}

std::string kind_of(nb::handle value) {
  if (value.is_none()) return "None";
  const std::string name = text_of(nb::inst_name(value));
  return (name.find_first_of("aeiouAEIOU") == 0 ? "an " : "a ") + name;
}

std::string quoted(nb::handle value) {
  const std::string text = text_of(nb::repr(value));
  return text.size() > 200 || text.find('\n') != std::string::npos ? kind_of(value) : text;
}

void translate_errors() {
  const nb::module_ errors = nb::module_::import_("plait._errors");
  plain_error = nb::getattr(errors, "Error").release();
  value_error = nb::getattr(errors, "ArgumentValueError").release();
  type_error = nb::getattr(errors, "ArgumentTypeError").release();
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      if (PyErr_Occurred() != nullptr) return;
      set_error(error.kind() == ErrorKind::invalid_argument ? value_error : plain_error,
                error.kind(), with_advice(error));
    }
  });
}

}  // namespace plait::python
