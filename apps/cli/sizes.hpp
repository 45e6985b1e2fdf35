#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace plait {

/// Sizes read like `4096`, `4K` or `1.5GiB`, in powers of 1024.
std::size_t parse_bytes(const std::string& text);

/// The sizes from `first` to at most `last`: each `factor` times the one before, or if that is 1,
/// `step` bytes more. A missing end is 16 bytes or 64 MiB, or the other end if that lies beyond.
std::vector<std::size_t> size_series(const std::optional<std::string>& first,
                                     const std::optional<std::string>& last, std::size_t factor,
                                     std::size_t step);

}  // namespace plait
