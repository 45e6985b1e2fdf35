#pragma once

// The CRC-32 of a file. That of a large one is noted in the user's cache folder, beside the file's
// identity, so it is read again only once it has been copied, replaced or written to.

#include <gcrypt.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace plait {

class Crc32 {
 public:
  Crc32();
  void add(std::span<const std::byte> bytes);
  /// Nothing can be added afterwards.
  std::uint32_t finish();

 private:
  std::unique_ptr<gcry_md_handle, void (*)(gcry_md_hd_t)> state_;
};

/// A failure is a `std::system_error`.
std::uint32_t checksum_of_file(int file);

/// For a file that has just been written, and has its final name.
void note_checksum_of_file(int file, std::uint32_t checksum);

}  // namespace plait
