// Makes standard input the content of a file, whole or not at all. race.py saves its plot with it.

#include <fmt/core.h>

#include <exception>

#include "platform/os/file.hpp"
#include "platform/os/read_file.hpp"

int main(int count, char** words) try {
  if (count != 2) {
    fmt::print(stderr, "usage: save_plot FILE < PLOT\n");
    return 2;
  }
  plait::write_text_file(words[1], plait::read_file("/dev/stdin", std::size_t{1} << 30U));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "save_plot: {}\n", error.what());
  return 1;
}
