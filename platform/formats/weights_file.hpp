#pragma once

// The safetensors file beside a graph file, which holds its large constants. The graph file says
// where each lies, and has the file's length and checksum, so only other programs read the header.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "interfaces/graph/graph.hpp"

namespace plait {

/// A graph file has no say in this, so it cannot lead to another folder.
std::filesystem::path weights_path_of(const std::filesystem::path& graph_file);

/// Whether `Graph::save` writes a weights file by default.
bool needs_weights_file(const ir::Graph& graph);

/// By this a graph file knows its own weights file.
struct WeightsSeal {
  std::int64_t bytes = 0;
  std::uint32_t checksum = 0;
};

/// Where a graph's constants go. The graph outlives it.
class WeightsLayout {
 public:
  explicit WeightsLayout(const ir::Graph& graph);

  /// From the start of the file; 0 for a storage that is not in it.
  [[nodiscard]] std::int64_t offset_of(ir::StorageId id) const;
  /// A failure is a `std::system_error`.
  [[nodiscard]] WeightsSeal write_to(int file) const;

 private:
  /// With its length before it.
  std::string header_;
  /// What follows that.
  std::vector<std::span<const std::byte>> parts_;
  /// For each storage, from the end of the header; or -1.
  std::vector<std::int64_t> offsets_;
};

class MappedWeights {
 public:
  /// Refuses a file that is missing, or is not as it was sealed.
  MappedWeights(const std::filesystem::path& path, const WeightsSeal& seal);

  /// The elements of a constant with this storage's type and shape.
  [[nodiscard]] std::shared_ptr<const ir::ConstantBytes> constant_at(
      std::int64_t offset, const ir::Storage& storage) const;

 private:
  std::int64_t bytes_;
  std::shared_ptr<const std::byte> start_;
};

}  // namespace plait
