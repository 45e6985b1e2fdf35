#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "plait/export.hpp"

namespace plait {

class Tracer;

/// Adds a program's own spans to a trace file, which it may share with runtimes and with other
/// processes. Copies add to the same file, and the last one writes what is left.
///
/// Thread safety: the const methods, from any thread, at any time.
class PLAIT_API Trace {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// Throws if the file cannot be written, or holds something other than a trace.
  explicit Trace(const std::string& path);

  /// Puts a span on the row that is called `track`. It does not wait for the file.
  void add(std::string track, std::string name, Time begin, Time end) const;
  /// Waits until all spans are in the file.
  void flush() const;

 private:
  std::shared_ptr<Tracer> tracer_;
};

}  // namespace plait
