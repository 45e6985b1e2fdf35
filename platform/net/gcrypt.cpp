#include "platform/net/gcrypt.hpp"

#include <fmt/core.h>

#include "plait/error.hpp"

namespace plait {

void start_gcrypt() {
  [[maybe_unused]] static const char* const once = ::gcry_check_version(nullptr);
}

std::string hash_256(int algorithm, std::string_view text) {
  start_gcrypt();
  std::string hash(32, '\0');
  const gcry_buffer_t whole{0, 0, text.size(), const_cast<char*>(text.data())};
  check_gcrypt(::gcry_md_hash_buffers(algorithm, 0, hash.data(), &whole, 1), "compute a hash");
  return hash;
}

void throw_gcrypt_error(gcry_error_t error, std::string_view action) {
  throw Error(ErrorKind::system, fmt::format("cannot {}: {}", action, ::gcry_strerror(error)));
}

}  // namespace plait
