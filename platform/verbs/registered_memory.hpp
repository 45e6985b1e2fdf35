#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "platform/os/memory.hpp"
#include "platform/verbs/adapter.hpp"

namespace plait::verbs {

/// Zeroed, pinned pages that the adapter can reach. A forked child does not inherit them.
class RegisteredMemory {
 public:
  /// With `Access::write`, a connected peer that has `remote_key` may write them.
  RegisteredMemory(const Adapter& adapter, std::size_t bytes, Access adapter_access);

  [[nodiscard]] std::byte* data() const { return pages_.get(); }
  [[nodiscard]] std::uint32_t local_key() const { return region_->lkey; }
  [[nodiscard]] std::uint32_t remote_key() const { return region_->rkey; }

 private:
  std::shared_ptr<std::byte> pages_;
  Owned<ibv_mr> region_;
};

}  // namespace plait::verbs
