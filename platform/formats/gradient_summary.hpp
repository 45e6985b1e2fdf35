#pragma once

// `gradient_summary.csv`: which gradients a tuning run recorded, for people and spreadsheets.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "plait/buffer.hpp"

namespace plait {

inline constexpr const char* summary_name = "gradient_summary.csv";

struct SummaryRow {
  std::uint64_t bytes;
  DataType type;
  std::string graph_id;
  std::string group;
  std::string gradient_node;
  std::string trace_node;
  std::string all_reduce_node;
};

/// Replaces the folder's summary atomically. Makes the folder if it is missing.
void write_summary(const std::filesystem::path& folder, std::span<const SummaryRow> rows);

}  // namespace plait
