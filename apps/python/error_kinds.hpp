#pragma once

#include "plait/error.hpp"

namespace plait::python {

inline const char* name_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument:
      return "invalid_argument";
    case ErrorKind::mismatch:
      return "mismatch";
    case ErrorKind::timeout:
      return "timeout";
    case ErrorKind::peer_lost:
      return "peer_lost";
    case ErrorKind::aborted:
      return "aborted";
    case ErrorKind::system:
      return "system";
    case ErrorKind::internal:
      break;
  }
  return "internal";
}

}  // namespace plait::python
