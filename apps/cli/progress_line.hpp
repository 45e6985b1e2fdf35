#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

namespace plait {

/// One line on standard error that says how far a command is, if that is a terminal. It draws only
/// when it is called, so it cannot disturb what is timed between calls. It is gone once cleared or
/// destroyed.
class ProgressLine {
 public:
  /// Of a job's ranks, only one should want it.
  explicit ProgressLine(bool is_wanted = true);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  /// For work of unknown length.
  void show(std::string_view activity);
  /// With a bar. It is cheap to call often: the same activity is drawn ten times a second at most.
  void show(std::string_view activity, std::size_t done, std::size_t total);

  /// Before anything else is printed.
  void clear();

 private:
  void draw(std::string text);

  bool is_on_;
  /// Empty while nothing is shown.
  std::string activity_;
  std::chrono::steady_clock::time_point drawn_at_;
};

}  // namespace plait
