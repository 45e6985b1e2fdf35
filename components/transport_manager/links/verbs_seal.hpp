#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "platform/net/tls/record_key.hpp"

namespace plait {

/// Makes each write of an RDMA link a TLS 1.3 record, whose header is the write's immediate data.
/// So a credit is as well protected as a frame. Both ends update a key after the same record.
class VerbsSeal {
 public:
  explicit VerbsSeal(const tls::Secrets& secrets)
      : sealer_(secrets.sending), opener_(secrets.receiving) {}

  /// Where they lie, with the tag after them.
  void seal(std::uint32_t immediate, std::span<std::byte> bytes);
  /// Whoever can write to the inbox can do so at any time. So this first copies the write to
  /// `copy`, and opens it there. Throws if it is not what the peer sealed.
  void open(std::uint32_t immediate, std::span<const std::byte> written, std::byte* copy);

  [[noreturn]] static void refuse();

 private:
  tls::RecordKey sealer_;
  tls::RecordKey opener_;
};

}  // namespace plait
