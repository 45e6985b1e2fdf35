#pragma once

// Where exceptions end: each becomes a code, and a message that the thread can ask for.

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <stdexcept>
#include <string>

#include "hccl/hccl.h"

namespace plait::hccl {

/// An error of this layer's own, which knows its code.
class Refusal : public std::runtime_error {
 public:
  Refusal(HcclResult code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] HcclResult code() const { return code_; }

 private:
  HcclResult code_;
};

[[noreturn, gnu::cold]] void refuse(HcclResult code, fmt::string_view format,
                                    fmt::format_args values);

/// Refuses with `HCCL_E_PARA`.
template <class... Values>
void require(bool holds, fmt::format_string<Values...> format, Values... values) {
  if (!holds) [[unlikely]] {
    refuse(HCCL_E_PARA, format, fmt::make_format_args(values...));
  }
}

/// The program has asked for more memory than there is.
class Shortage : public Refusal {
 public:
  explicit Shortage(const std::string& message) : Refusal(HCCL_E_MEMORY, message) {}
};

/// Refuses null with `HCCL_E_PTR`.
template <class T>
T* non_null(T* pointer, const char* name) {
  if (pointer == nullptr) [[unlikely]] {
    refuse(HCCL_E_PTR, "the argument \"{}\" is null", fmt::make_format_args(name));
  }
  return pointer;
}

/// C lets an enumeration hold any number, but C++ may not load it as one.
template <class Enum>
unsigned number_of(const Enum& value) {
  static_assert(sizeof value == sizeof(unsigned));
  unsigned number = 0;
  std::memcpy(&number, &value, sizeof number);
  return number;
}

/// Inside a `catch`: keeps the message for `aclGetRecentErrMsg`, and returns the code.
HcclResult record_current_error(const char* function) noexcept;

/// Runs the body of an `Hccl` function.
template <class Body>
HcclResult as_hccl_call(const char* function, const Body& body) noexcept {
  try {
    body();
    return HCCL_SUCCESS;
  } catch (...) {
    return record_current_error(function);
  }
}

/// The same for an `acl` function.
aclError record_current_acl_error(const char* function) noexcept;

/// Runs the body of an `acl` function.
template <class Body>
aclError as_acl_call(const char* function, const Body& body) noexcept {
  try {
    body();
    return ACL_SUCCESS;
  } catch (...) {
    return record_current_acl_error(function);
  }
}

}  // namespace plait::hccl
