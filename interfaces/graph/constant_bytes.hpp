#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace plait::ir {

/// A constant's elements, which never change. They may be gigabytes of a mapped file, so neither
/// loading nor compiling for the CPU reads or copies them all.
class ConstantBytes : public std::span<const std::byte> {
 public:
  enum class Origin : bool { memory, weights_file };

  /// `owner` keeps them alive.
  ConstantBytes(std::span<const std::byte> bytes, std::shared_ptr<const void> owner,
                Origin origin = Origin::memory)
      : span(bytes), owner_(std::move(owner)), origin_(origin) {}
  explicit ConstantBytes(std::vector<std::byte> bytes)
      : ConstantBytes(std::make_shared<const std::vector<std::byte>>(std::move(bytes))) {}

  [[nodiscard]] Origin origin() const { return origin_; }

 private:
  explicit ConstantBytes(const std::shared_ptr<const std::vector<std::byte>>& held)
      : ConstantBytes(*held, held) {}

  std::shared_ptr<const void> owner_;
  Origin origin_;
};

/// A copy that starts on a cache line, as a mapped constant does.
std::shared_ptr<const ConstantBytes> copy_constant(std::span<const std::byte> bytes);

}  // namespace plait::ir
