#pragma once

#include <deque>
#include <future>
#include <mutex>
#include <span>
#include <thread>
#include <unordered_map>
#include <vector>

#include "platform/devices/cuda/card.hpp"
#include "platform/devices/cuda/code_cache.hpp"
#include "platform/devices/cuda/nvrtc.hpp"

namespace plait::cuda {

/// A kernel that the card has loaded.
struct Function {
  /// Within a `Card::Scope`. The bytes of the kernel's struct are copied.
  void launch(unsigned blocks, unsigned threads, std::span<const std::byte> argument,
              StreamHandle stream) const;

  std::shared_ptr<ModuleState> module;
  FunctionHandle handle = nullptr;
  int shared_bytes = 0;
};

/// Compiles on threads of its own, which last only while there is work. A function stays loaded as
/// long as this does, since a user's captured graph may launch it. Thread-safe.
class Compiler {
 public:
  Compiler(std::shared_ptr<Card> card, int most_threads);
  ~Compiler();

  /// It does not block. One text is compiled once, unless that fails.
  std::shared_future<Function> compile(Source source, int shared_bytes = 0);

 private:
  struct Order {
    Source source;
    int shared_bytes = 0;
    std::promise<Function> promise = {};
  };

  void serve();
  [[nodiscard]] Function make(const Order& order) const;

  std::shared_ptr<Card> card_;
  int most_threads_;
  CodeCache cache_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_future<Function>> functions_;
  std::deque<Order> orders_;
  std::vector<std::jthread> threads_;
  int busy_threads_ = 0;
};

}  // namespace plait::cuda
