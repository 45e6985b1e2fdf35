#include "platform/devices/cuda/compiler.hpp"

#include <bit>

#include "platform/os/signals_blocked.hpp"

namespace plait::cuda {

void Function::launch(unsigned blocks, unsigned threads, std::span<const std::byte> argument,
                      StreamHandle stream) const {
  const auto marker = [](std::uintptr_t number) { return std::bit_cast<void*>(number); };
  std::size_t size = argument.size();
  std::array<void*, 5> extra{marker(parameter_buffer), const_cast<std::byte*>(argument.data()),
                             marker(parameter_buffer_size), &size, nullptr};
  driver().launch(handle, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, nullptr, extra.data());
}

Compiler::Compiler(std::shared_ptr<Card> card, int most_threads)
    : card_(std::move(card)), most_threads_(most_threads) {}

Compiler::~Compiler() {
  {
    const std::scoped_lock lock(mutex_);
    orders_.clear();
  }
  threads_.clear();
}

std::shared_future<Function> Compiler::compile(Source source, int shared_bytes) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = functions_.find(source.text); found != functions_.end())
    return found->second;
  if (busy_threads_ == 0) threads_.clear();
  if (busy_threads_ < most_threads_) {
    const SignalsBlocked blocked;
    threads_.emplace_back([this] { serve(); });
    ++busy_threads_;
  }
  Order& order = orders_.emplace_back(Order{std::move(source), shared_bytes});
  return functions_[order.source.text] = order.promise.get_future().share();
}

void Compiler::serve() {
  std::unique_lock lock(mutex_);
  while (!orders_.empty()) {
    Order order = std::move(orders_.front());
    orders_.pop_front();
    lock.unlock();
    try {
      order.promise.set_value(make(order));
      lock.lock();
    } catch (...) {
      lock.lock();
      functions_.erase(order.source.text);
      order.promise.set_exception(std::current_exception());
    }
  }
  --busy_threads_;
}

Function Compiler::make(const Order& order) const {
  const std::string key = describe_compilation(order.source, card_->capability);
  std::optional<std::string> code = cache_.find(key);
  if (!code) {
    code = compile_source(order.source, card_->capability);
    cache_.keep(key, *code, order.source.text);
  }
  const Card::Scope scope(*card_);
  Module module = nullptr;
  scope->load_module(&module, code->data());
  Function function{card_->own(module, [](const Card::Scope& calls,
                                          Module held) { calls->unload_module.attempt(held); }),
                    nullptr, order.shared_bytes};
  scope->find_function(&function.handle, module, order.source.name.c_str());
  scope->set_function_attribute(function.handle, dynamic_shared_memory, order.shared_bytes);
  return function;
}

}  // namespace plait::cuda
