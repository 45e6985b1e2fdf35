#pragma once

#include <memory>
#include <span>
#include <vector>

#include "interfaces/collective/codec.hpp"
#include "interfaces/collective/link.hpp"

namespace plait {

/// A plan's codec, for one type and segment size.
class Coder {
 public:
  Coder(std::shared_ptr<const Codec> codec, DataType type, std::size_t segment_bytes);

  /// A link whose frames travel encoded on `link`. It lives as long as this.
  Link& wrap(Link& link);

  /// Frames of other calls may be in any form, so they are passed on as they are.
  void begin_call(const Signature& signature) { call_ = signature; }

  /// Makes the values those that a peer would receive.
  void round(std::span<std::byte> values);

 private:
  class CodedLink;

  /// These return a view of the result, in `room`.
  std::span<std::byte> encode(std::span<const std::byte> plain, std::span<std::byte> room) const;
  std::span<std::byte> decode(std::span<const std::byte> encoded, std::span<std::byte> room) const;

  std::shared_ptr<const Codec> codec_;
  DataType type_;
  Signature call_;
  std::vector<std::byte> spare_;
  std::vector<std::unique_ptr<Link>> links_;
};

}  // namespace plait
