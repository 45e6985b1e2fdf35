#pragma once

// Choosing which gradients travel together, for any framework. Graphs do this by themselves.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "plait/buffer.hpp"
#include "plait/export.hpp"

namespace plait {

class Communicator;

/// Each bucket's last gradient, counting from 0.
using Split = std::vector<int>;

/// Thread safety: a plain value.
struct Gradient {
  DataType type = DataType::fp32;
  std::uint64_t bytes = 0;
  /// From when the gradient before it is ready. The first one's is ignored.
  std::chrono::nanoseconds time = {};
};

/// A collective: times a few promising splits beside the default one, and gives every rank the
/// fastest. The default stays unless another beats it beyond noise. The ranks pass the same types
/// and sizes, in the order in which the gradients become ready, and each its own times.
///
/// `use` switches the job to a split, and is not timed; its last call is with the result. `step`
/// runs one training step to its end. All ranks see the same calls of both. If either throws, the
/// communicator is aborted.
///
/// Rank 0 writes the profile and the result into `folder`, unless that is empty.
PLAIT_API Split tune_split(Communicator& communicator, std::span<const Gradient> gradients,
                           const std::filesystem::path& folder,
                           const std::function<void(const Split&)>& use,
                           const std::function<void()>& step);

/// A collective: gives every rank the split for the profile that rank 0's `folder` has of these
/// gradients, or nothing if it has no measured one. That is the result of `tune_split`, or else the
/// best for the communicator's measured speed. The times of `gradients` are ignored.
PLAIT_API std::optional<Split> tuned_split(Communicator& communicator,
                                           std::span<const Gradient> gradients,
                                           const std::filesystem::path& folder);

}  // namespace plait
