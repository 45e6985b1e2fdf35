#pragma once

#include <cstddef>
#include <string>

namespace plait {

/// `bytes` from the kernel's generator, as hexadecimal digits.
std::string random_hex(std::size_t bytes);

}  // namespace plait
