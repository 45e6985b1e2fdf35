#include "apps/python/core/options.hpp"

#include <nanobind/stl/string.h>

#include <cmath>

#include "apps/python/core/errors.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

std::string complaint(const char* role, nb::handle value, const char* wanted) {
  return std::string(role) + " is " + quoted(value) + "; give " + wanted;
}

std::string word_of(nb::handle value, const char* role) {
  std::string word;
  if (!nb::try_cast(value, word)) refuse_type(complaint(role, value, "a str"));
  return word;
}

bool flag_of(nb::handle value, const char* role) {
  if (!PyBool_Check(value.ptr())) refuse_type(complaint(role, value, "True or False"));
  return value.is(Py_True);
}

int byte_of(nb::handle value, const char* role) {
  const std::size_t number = count_of(value, role);
  if (number > 255) refuse_value(complaint(role, value, "at most 255"));
  return static_cast<int>(number);
}

void set_option(CommunicatorOptions& options, const std::string& name, nb::handle value) {
  const char* role = name.c_str();
  const auto is = [&](const char* option, auto& field, auto read) {
    if (name == option && !value.is_none()) field = read(value, role);
    return name == option;
  };
  const auto switch_of = [](nb::handle given, const char* given_role) -> std::string {
    if (!PyBool_Check(given.ptr())) return word_of(given, given_role);
    return given.is(Py_True) ? "true" : "false";
  };
  if (is("name", options.name, word_of) || is("timeout", options.timeout, time_of) ||
      is("connect_timeout", options.connect_timeout, time_of) ||
      is("heartbeat_timeout", options.heartbeat_timeout, time_of) ||
      is("algorithm", options.algorithm, word_of) || is("transport", options.transport, word_of) ||
      is("buffer_mib", options.buffer_mib, count_of) ||
      is("deterministic", options.deterministic, switch_of) ||
      is("topology", options.topology, path_of) || is("retry", options.retry, word_of) ||
      is("encrypt", options.encrypt, flag_of) ||
      is("rdma_traffic_class", options.rdma_traffic_class, byte_of) ||
      is("rdma_service_level", options.rdma_service_level, byte_of)) {
    return;
  }
  refuse_type("there is no option \"" + name +
              "\"; there are name, timeout, connect_timeout, heartbeat_timeout, algorithm, "
              "transport, buffer_mib, deterministic, topology, retry, encrypt, "
              "rdma_traffic_class and rdma_service_level");
}

}  // namespace

std::optional<std::chrono::milliseconds> time_of(nb::handle value, const char* role) {
  if (value.is_none()) return std::nullopt;
  double seconds = 0;
  if (!nb::try_cast(value, seconds)) {
    if (!nb::hasattr(value, "total_seconds"))
      refuse_type(complaint(role, value, "seconds or a timedelta"));
    seconds = nb::cast<double>(value.attr("total_seconds")());
  }
  if (std::isnan(seconds) || seconds <= 0)
    refuse_value(complaint(role, value, "a positive time, or math.inf for no limit"));
  return CallOptions(std::chrono::duration<double>(seconds)).timeout;
}

std::size_t count_of(nb::handle value, const char* role) {
  if (PyIndex_Check(value.ptr()) == 0) refuse_type(complaint(role, value, "an integer"));
  const Py_ssize_t count = PyNumber_AsSsize_t(value.ptr(), nullptr);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  if (count < 0) refuse_value(complaint(role, value, "0 or more"));
  return static_cast<std::size_t>(count);
}

std::string path_of(nb::handle value, const char* role) {
  if (!nb::isinstance<nb::str>(value) && !nb::hasattr(value, "__fspath__"))
    refuse_type(complaint(role, value, "a str or a path"));
  const nb::bytes path(nb::module_::import_("os").attr("fsencode")(value));
  return {path.c_str(), path.size()};
}

CommunicatorOptions options_of(const nb::kwargs& keywords) {
  CommunicatorOptions options;
  for (const auto [name, value] : keywords) set_option(options, word_of(name, "a keyword"), value);
  return options;
}

}  // namespace plait::python
