#pragma once

// The cases here run on whatever driver the loader finds: the stand-in, or a real one.

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/graphs/runs.hpp"

namespace plait::kit {

bool is_on_stand_in();
/// How often this process has called a function of the stand-in.
long long calls_of(const char* symbol);

#define SKIP_ON_A_CARD(need) \
  if (!is_on_stand_in()) GTEST_SKIP() << "only the stand-in can " need

/// Starts this program again for the current case, with these `NAME=value`, and there runs the body
/// of the case's call number `step`, which must be all that the case does there.
void in_fresh_process(std::vector<std::string> variables, const std::function<void()>& body,
                      int step = 0);
bool is_fresh_process();

/// Copies of some buffers in the card's memory.
class BuffersOnCard {
 public:
  explicit BuffersOnCard(Buffers& host, const Runtime& runtime = shared_runtime());

  /// Brings the host's inputs and outputs here again.
  void upload();
  Buffers& download();

  std::vector<ConstBuffer> inputs;
  std::vector<Buffer> outputs;

 private:
  Buffers& host_;
  Runtime runtime_;
  std::vector<DeviceMemory> memory_;
};

}  // namespace plait::kit
