#include "apps/cli/progress_line.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "platform/os/variables.hpp"

namespace plait {
namespace {

constexpr std::string_view erase_to_end = "\033[K";

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// A job that a shell runs in the background would draw over what the user types.
bool is_in_background() {
  const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != ::getpgrp();
}

}  // namespace

ProgressLine::ProgressLine(bool is_wanted)
    : is_on_(is_wanted && ::isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb") {}

void ProgressLine::show(std::string_view activity) {
  if (!is_on_ || is_in_background()) return;
  activity_ = activity;
  draw(activity_ + "...");
}

void ProgressLine::show(std::string_view activity, std::size_t done, std::size_t total) {
  constexpr std::size_t bar_columns = 20;
  constexpr std::chrono::milliseconds period{100};
  if (!is_on_) return;
  if (activity == activity_ && std::chrono::steady_clock::now() < drawn_at_ + period) return;
  if (is_in_background()) return;
  activity_ = activity;
  const std::string bar(bar_columns * done / std::max({total, done, std::size_t{1}}), '#');
  draw(fmt::format("[{:<{}}] {}/{} {}", bar, bar_columns, done, total, activity));
}

void ProgressLine::clear() {
  if (activity_.empty()) return;
  activity_.clear();
  draw("");
}

// The cursor stays at the left, where another rank's error would start. A line that wrapped could
// not be erased.
void ProgressLine::draw(std::string text) {
  text.resize(std::min(text.size(), terminal_columns() - 1));
  std::fputs(fmt::format("{}{}\r", text, erase_to_end).c_str(), stderr);
  drawn_at_ = std::chrono::steady_clock::now();
}

}  // namespace plait
