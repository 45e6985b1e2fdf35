#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace plait {

/// Names and paths need not be UTF-8, but the output is.
inline void print_json_line(const nlohmann::ordered_json& report) {
  fmt::print("{}\n", report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace plait
