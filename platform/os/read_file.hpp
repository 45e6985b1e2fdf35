#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace plait {

/// All that a file or a pipe holds. Throws a `system` error if it cannot be read, and an
/// `invalid_argument` error if it holds more than `most_bytes`; both name the path.
std::string read_file(const std::filesystem::path& path, std::size_t most_bytes);

}  // namespace plait
