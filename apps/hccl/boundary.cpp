#include "apps/hccl/boundary.hpp"

#include <array>
#include <cstdio>
#include <new>
#include <system_error>

#include "plait/error.hpp"

namespace plait::hccl {
namespace {

// Not a string: it must take a message when the heap is full, and outlast a thread's destructors.
thread_local std::array<char, 2048> recent_message{};

HcclResult code_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument:
    case ErrorKind::mismatch:
      return HCCL_E_PARA;
    case ErrorKind::timeout:
      return HCCL_E_TIMEOUT;
    case ErrorKind::peer_lost:
      return HCCL_E_REMOTE;
    case ErrorKind::aborted:
      return HCCL_E_UNAVAIL;
    case ErrorKind::system:
      return HCCL_E_SYSCALL;
    case ErrorKind::internal:
      break;
  }
  return HCCL_E_INTERNAL;
}

}  // namespace

void refuse(HcclResult code, fmt::string_view format, fmt::format_args values) {
  throw Refusal(code, fmt::vformat(format, values));
}

HcclResult record_current_error(const char* function) noexcept {
  const auto record = [function](HcclResult code, const char* message) {
    std::snprintf(recent_message.data(), recent_message.size(), "%s: %s", function, message);
    return code;
  };
  try {
    throw;
  } catch (const Refusal& refusal) {
    return record(refusal.code(), refusal.what());
  } catch (const Error& error) {
    return record(code_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return record(HCCL_E_MEMORY, "the heap is exhausted");
  } catch (const std::system_error& error) {
    return record(HCCL_E_SYSCALL, error.what());
  } catch (const std::exception& error) {
    return record(HCCL_E_INTERNAL, error.what());
  } catch (...) {
    return record(HCCL_E_INTERNAL, "an exception of an unknown type");
  }
}

aclError record_current_acl_error(const char* function) noexcept {
  const HcclResult code = record_current_error(function);
  try {
    throw;
  } catch (const Shortage&) {
    return ACL_ERROR_RT_MEMORY_ALLOCATION;
  } catch (...) {
    if (code == HCCL_E_PARA || code == HCCL_E_PTR) return ACL_ERROR_INVALID_PARAM;
    if (code == HCCL_E_NOT_SUPPORT) return ACL_ERROR_RT_FEATURE_NOT_SUPPORT;
    return code == HCCL_E_MEMORY ? ACL_ERROR_BAD_ALLOC : ACL_ERROR_FAILURE;
  }
}

}  // namespace plait::hccl

const char* aclGetRecentErrMsg() { return plait::hccl::recent_message.data(); }

const char* HcclGetErrorString(HcclResult code) {
  static constexpr std::array texts{
      "success",
      "invalid parameter",
      "null pointer",
      "out of memory",
      "internal error",
      "not supported",
      "not found",
      "resource unavailable",
      "system call failed",
      "timeout",
      "cannot open the file",
      "cannot connect over TCP",
      "cannot connect over RoCE",
      "TCP transfer failed",
      "RoCE transfer failed",
      "runtime error",
      "driver error",
      "profiling error",
      "CCE error",
      "network error",
      "try again",
      "a remote rank was lost",
  };
  static_assert(texts.size() == HCCL_E_REMOTE + 1);
  const unsigned number = plait::hccl::number_of(code);
  return number < texts.size() ? texts[number] : "unknown error";
}
