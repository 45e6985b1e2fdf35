#pragma once

#include "platform/verbs/owned.hpp"
#include "platform/verbs/port_choice.hpp"

namespace plait::verbs {

/// An open RDMA device, the port to use on it, and a protection domain. It must outlive all that is
/// made from it. Thread-safe.
class Adapter {
 public:
  /// Throws if no port will do. On a machine with no device, that costs one system call.
  explicit Adapter(const PortSettings& settings);

  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }
  [[nodiscard]] const PortAddress& address() const { return address_; }
  /// As they are now: a subnet manager may change them.
  [[nodiscard]] ibv_port_attr port_attributes() const;

 private:
  PortAddress address_;
  Owned<ibv_context> context_;
  Owned<ibv_pd> domain_;
};

}  // namespace plait::verbs
