#pragma once

#include <gcrypt.h>

#include <string>
#include <string_view>

namespace plait {

/// Before any other call of libgcrypt. It changes no setting of a host that uses the library too.
void start_gcrypt();

/// The 32 bytes of such a hash, as `GCRY_MD_SHA256`.
std::string hash_256(int algorithm, std::string_view text);

[[noreturn]] void throw_gcrypt_error(gcry_error_t error, std::string_view action);

/// Throws "cannot `action`: the reason" for an error.
inline void check_gcrypt(gcry_error_t error, std::string_view action) {
  if (error != 0) throw_gcrypt_error(error, action);
}

}  // namespace plait
