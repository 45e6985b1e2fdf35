#pragma once

#include <memory>

#include "components/stream_manager/group_state.hpp"
#include "interfaces/stream/call_order.hpp"

namespace plait::streams {

struct StreamCore;

/// Numbers a group's calls, and runs or queues them.
class GroupCalls final : public CallOrder {
 public:
  explicit GroupCalls(std::shared_ptr<GroupState> state);

  void set_host(std::shared_ptr<const StreamHost> host) override;
  void attach(std::shared_ptr<Messenger> messenger, bool is_crowded) override;

  void run(Executable& executable, Call& call, Milliseconds timeout) override;
  Completion::Reference enqueue(WorkStream& stream, const std::shared_ptr<Executable>& executable,
                                Call& call, Milliseconds timeout) override;

  void run(std::span<Transfer> batch, Milliseconds timeout) override;
  Completion::Reference enqueue(WorkStream& stream, std::span<const Transfer> batch,
                                Milliseconds timeout) override;
  Completion::Reference start(const Transfer& transfer, Milliseconds timeout) override;

  std::unique_ptr<SteppedCall> make_stepped_call(Milliseconds timeout) override;

  void fail(const Error& cause) noexcept override { state_->fail(cause); }
  [[nodiscard]] Error failure() const override { return state_->failure(); }

  void close() override;
  [[nodiscard]] bool is_closed() const override { return state_->is_closed.load(); }

 private:
  std::shared_ptr<GroupState> state_;
  int spins_ = 0;
  std::shared_ptr<StreamCore> transfers_;
};

}  // namespace plait::streams
