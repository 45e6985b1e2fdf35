#pragma once

#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "interfaces/host/network.hpp"

namespace plait::kit {

/// The listener of a fake network.
class FakePort : public Listener {
 public:
  explicit FakePort(std::string address) : address_(std::move(address)) {}

  void call(std::unique_ptr<Socket> socket) {
    backlog_.push_back(std::move(socket));
    if (on_readable_) std::exchange(on_readable_, nullptr)();
  }

  [[nodiscard]] const std::string& address() const override { return address_; }

  std::unique_ptr<Socket> accept() override {
    if (backlog_.empty()) return nullptr;
    std::unique_ptr<Socket> socket = std::move(backlog_.front());
    backlog_.pop_front();
    return socket;
  }

  void when_readable(ReadyHandler handler) override {
    on_readable_ = std::move(handler);
    if (!backlog_.empty() && on_readable_) std::exchange(on_readable_, nullptr)();
  }

 private:
  std::string address_;
  std::deque<std::unique_ptr<Socket>> backlog_;
  ReadyHandler on_readable_;
};

}  // namespace plait::kit
