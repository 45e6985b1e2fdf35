#include "interfaces/collective/link.hpp"

namespace plait {

std::string_view name_of(LinkKind kind) {
  switch (kind) {
    case LinkKind::same_process:
      return "same process";
    case LinkKind::shared_memory:
      return "shared memory";
    case LinkKind::tcp:
      return "TCP";
    case LinkKind::verbs:
      return "RDMA";
  }
  return "unknown";
}

}  // namespace plait
