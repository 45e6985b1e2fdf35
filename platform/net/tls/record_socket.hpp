#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "interfaces/host/network.hpp"
#include "platform/net/tls/record_key.hpp"

namespace plait::tls {

inline constexpr std::size_t record_header_bytes = 5;

/// Of what follows this header.
inline std::size_t record_length(const std::byte* header) {
  return std::to_integer<std::size_t>(header[3]) << 8U | std::to_integer<std::size_t>(header[4]);
}

/// Why a socket ends whose bytes are not those that its peer wrote.
inline constexpr std::string_view was_altered =
    "data from another host was altered on the way, by a faulty network or by an attacker";

/// Carries a stream over `socket` in TLS 1.3 records, from the end of their handshake on. If
/// this throws, the caller still has its socket.
///
/// The stream's end is not proof that nothing was cut off: what it carries must say when it is
/// over.
std::unique_ptr<Socket> make_record_socket(std::unique_ptr<Socket>&& socket, const Secrets& secrets,
                                           std::uint64_t records_per_key = safe_records_per_key);

}  // namespace plait::tls
