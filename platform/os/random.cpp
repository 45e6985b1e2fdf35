#include "platform/os/random.hpp"

#include <unistd.h>

#include "interfaces/host/text.hpp"
#include "platform/os/system_error.hpp"

namespace plait {

std::string random_hex(std::size_t bytes) {
  std::string random(bytes, '\0');
  if (::getentropy(random.data(), bytes) != 0) throw_system_error("get random bytes");
  return to_hex(random);
}

}  // namespace plait
