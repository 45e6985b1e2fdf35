#include "platform/random.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <vector>

#include "platform/system_error.hpp"

namespace plait {

std::string random_hex(std::size_t bytes) {
  std::vector<unsigned char> random(bytes);
  if (::getentropy(random.data(), bytes) != 0) throw_system_error("get random bytes");
  return fmt::format("{:02x}", fmt::join(random, ""));
}

}  // namespace plait
