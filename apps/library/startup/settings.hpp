#pragma once

#include <cstddef>
#include <string>

#include "interfaces/clock.hpp"
#include "plait/communicator.hpp"

namespace plait {

/// `CommunicatorOptions`, filled in from the environment and the defaults.
struct Settings {
  /// Throws an error that names the option or variable with the bad value.
  explicit Settings(const CommunicatorOptions& options);

  /// Equal on two ranks if they can work together.
  [[nodiscard]] std::string agreed_part() const;

  std::string name;
  Milliseconds timeout;
  Milliseconds connect_timeout;
  std::string algorithm;
  /// The planner checks the algorithms; this is what its complaint is about.
  std::string algorithm_origin;
  std::string transport;
  std::size_t buffer_bytes;
};

}  // namespace plait
