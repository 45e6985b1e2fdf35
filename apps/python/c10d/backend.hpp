#pragma once

#include <atomic>
#include <limits>
#include <memory>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "apps/python/c10d/work.hpp"
#include "apps/python/group.hpp"

namespace plait::pytorch {

/// `torch.distributed`'s operations, over Plait's public API.
class Backend final : public c10d::Backend {
 public:
  using Tensors = Staging::Tensors;
  using Lists = std::vector<Tensors>;
  using Sizes = std::vector<std::int64_t>;
  using Result = c10::intrusive_ptr<c10d::Work>;

  /// Waits for the other ranks to come to the store.
  Backend(const Runtime& runtime, std::shared_ptr<CallbackThreads> threads, c10d::Store& store,
          int rank, int size, std::chrono::milliseconds timeout, const std::string& name);

  [[nodiscard]] std::string recent_calls_json();
  [[nodiscard]] python::Group& group() { return group_; }

  [[nodiscard]] const std::string getBackendName() const override { return "plait"; }
  c10::intrusive_ptr<Options> getBackendOptions() override;
  void setTimeout(std::chrono::milliseconds timeout) override { timeout_ = timeout; }
  void setSequenceNumberForGroup() override {}
  std::uint64_t getSequenceNumberForGroup() override { return operations_; }
  void abort() override { group_.abort(); }
  void shutdown() override;
  [[nodiscard]] bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store>& store,
                                          const std::vector<int>& ranks,
                                          const c10::intrusive_ptr<Options>& options) override;

  Result broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  Result allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  Result allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  Result allreduce_coalesced(Tensors& tensors,
                             const c10d::AllreduceCoalescedOptions& options) override;
  Result reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  Result allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override;
  Result _allgather_base(at::Tensor& output, at::Tensor& input,
                         const c10d::AllgatherOptions& options) override;
  Result allgather_coalesced(Lists& outputs, Tensors& inputs,
                             const c10d::AllgatherOptions& options) override;
  Result allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::AllgatherOptions& options) override;
  Result gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override;
  // Older versions of torch have no such method, so it cannot say that it overrides.
  // NOLINTNEXTLINE(modernize-use-override,clang-diagnostic-inconsistent-missing-override)
  Result gather_into_tensor(at::Tensor& output, at::Tensor& input,
                            const c10d::GatherOptions& options);
  Result scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) override;
  Result reduce_scatter(Tensors& outputs, Lists& inputs,
                        const c10d::ReduceScatterOptions& options) override;
  Result _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                              const c10d::ReduceScatterOptions& options) override;
  Result reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::ReduceScatterOptions& options) override;
  Result alltoall_base(at::Tensor& output, at::Tensor& input, Sizes& output_rows, Sizes& input_rows,
                       const c10d::AllToAllOptions& options) override;
  Result alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override;
  Result barrier(const c10d::BarrierOptions& options) override;
  void monitoredBarrier(const c10d::BarrierOptions& options, bool wait_all_ranks) override;
  Result send(Tensors& tensors, int destination, int tag) override;
  Result recv(Tensors& tensors, int source, int tag) override;
  Result recvAnysource(Tensors& tensors, int tag) override { return recv(tensors, any_rank, tag); }

 private:
  static constexpr int roll_call_tag = std::numeric_limits<int>::max();

  c10::intrusive_ptr<Work> begin(c10d::OpType type, const char* title, const Tensors& inputs,
                                 Tensors results);
  /// `make` is as for `Group::collective`.
  template <class Wishes, class Make>
  Result run(c10::intrusive_ptr<Work> work, const Wishes& options, Make make);
  /// `start` returns the event that ends the work.
  template <class Start>
  Result launch(c10::intrusive_ptr<Work> work, Start start);
  /// Notes that the work's tensors are staged, and gives the stream that its call begins after.
  CudaStream mark_call(Work& work, c10::Device device);
  [[nodiscard]] CallOptions how_long(std::chrono::milliseconds timeout) const;
  Result all_reduce(c10::intrusive_ptr<Work> work, const Tensors& tensors,
                    const c10d::AllreduceOptions& options);
  Result start_send(const Tensors& tensors, int destination, int tag,
                    std::chrono::milliseconds timeout);
  Result start_receive(const Tensors& tensors, int source, int tag,
                       std::chrono::milliseconds timeout);
  static void check_tag(int tag);
  void check_one_for_each_rank(const Tensors& list) const;

  Runtime runtime_;
  std::shared_ptr<CallbackThreads> threads_;
  std::atomic<std::chrono::milliseconds> timeout_;
  std::atomic<std::uint64_t> operations_ = 0;
  /// That of the latest CUDA tensor, or -1.
  std::atomic<c10::DeviceIndex> card_ = -1;
  python::Group group_;
};

}  // namespace plait::pytorch
