#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

struct gcry_cipher_handle;

namespace plait::tls {

using Secret = std::array<unsigned char, 32>;

/// The two traffic secrets of a connection, as one end sees them.
struct Secrets {
  Secret sending{};
  Secret receiving{};
};

inline constexpr std::size_t tag_bytes = 16;
inline constexpr std::size_t most_record_bytes = std::size_t{16} << 10U;
/// RFC 8446, 5.5, allows AES-GCM 2^24.5 full records.
inline constexpr std::uint64_t safe_records_per_key = std::uint64_t{1} << 23U;

/// Protects the records of one direction as TLS_AES_128_GCM_SHA256 does (RFC 8446, 5.2, 5.3, 7.2
/// and 7.3). Records are numbered, so one that is lost, repeated or out of order does not open.
/// Sealing and opening take no allocation or lock.
class RecordKey {
 public:
  using Bytes = std::span<const std::byte>;

  explicit RecordKey(const Secret& secret, std::uint64_t records_per_key = safe_records_per_key);

  /// Writes the pieces to `to`, encrypted, and after them a tag that also covers `header`. A piece
  /// may lie exactly where it goes.
  void seal(Bytes header, std::span<const Bytes> pieces, std::byte* to);
  /// `sealed` ends with its tag, and nobody else may be able to write it meanwhile. `to` may be its
  /// start, and holds garbage if this says no.
  [[nodiscard]] bool open(Bytes header, Bytes sealed, std::byte* to);

  /// Whether it is time to `update`. Both ends come to that after the same record.
  [[nodiscard]] bool is_worn() const { return wear_ >= records_per_key_; }
  /// Goes on to the next key, from which the earlier ones cannot be had.
  void update();

 private:
  struct Free {
    void operator()(gcry_cipher_handle* cipher) const;
  };

  void derive();
  void begin(Bytes header, std::size_t bytes);

  std::unique_ptr<gcry_cipher_handle, Free> cipher_;
  Secret secret_;
  std::array<unsigned char, 12> iv_{};
  std::uint64_t number_ = 0;
  std::uint64_t wear_ = 0;  // In full records.
  std::uint64_t records_per_key_;
};

}  // namespace plait::tls
