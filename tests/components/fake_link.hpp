#pragma once

#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "interfaces/collective/link.hpp"
#include "interfaces/host/scheduler.hpp"

namespace plait::kit {

/// The least that a link promises: it never lends, holds only the guaranteed frames, and rings only
/// when asked to. One thread uses both ends.
class FakeLink final : public Link {
 public:
  struct Side {
    std::deque<std::pair<Signature, std::vector<std::byte>>> inbox = {};
    std::size_t offered_bytes = 0;  // In runs.
    bool wants_wake = false;
    bool closed = false;
    bool has_notes = false;
  };

  FakeLink(std::shared_ptr<Side> own, std::shared_ptr<Side> peer, Scheduler& scheduler)
      : own_(std::move(own)), peer_(std::move(peer)), scheduler_(scheduler) {}

  std::byte* reserve(std::size_t bytes) override {
    if (bytes > room_.size()) room_.resize(bytes);
    return peer_->inbox.size() < guaranteed_frames ? room_.data() : nullptr;
  }
  void commit(const Signature& signature, std::size_t bytes) override {
    peer_->inbox.emplace_back(signature, std::vector(room_.data(), room_.data() + bytes));
    wake_peer();
  }

  [[nodiscard]] bool sends_in_place(const std::byte*, std::size_t, bool) const override {
    return false;
  }
  std::uint64_t send_in_place(const Frame& /*frame*/) override { return 0; }
  bool returned(std::uint64_t /*ticket*/) override { return true; }
  void will_send(std::span<const std::byte> run) override { own_->offered_bytes += run.size(); }
  [[nodiscard]] bool has_notes() const override { return own_->has_notes; }

  bool peek(Frame& frame) override {
    if (own_->inbox.empty()) return false;
    const auto& [signature, data] = own_->inbox.front();
    frame = {signature, data.data(), data.size()};
    return true;
  }
  bool release() override {
    own_->inbox.pop_front();
    wake_peer();
    return true;
  }

  bool flush() override { return true; }
  void request_wake() override { own_->wants_wake = true; }
  void close() override {
    own_->closed = true;
    wake_peer();
  }
  bool closed() override { return peer_->closed; }

 private:
  void wake_peer() {
    if (std::exchange(peer_->wants_wake, false)) scheduler_.ring();
  }

  std::shared_ptr<Side> own_;
  std::shared_ptr<Side> peer_;
  Scheduler& scheduler_;
  std::vector<std::byte> room_ = std::vector<std::byte>(1);
};

}  // namespace plait::kit
