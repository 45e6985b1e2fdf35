// Each operation stages its tensors, and then says which of Plait's calls carry them.

#include <ATen/Context.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "apps/python/c10d/backend.hpp"
#include "apps/python/c10d/errors.hpp"
#include "apps/python/c10d/sparse.hpp"

namespace plait::pytorch {
namespace {

using c10d::OpType;
using Tensors = Backend::Tensors;
using Result = Backend::Result;
using How = const CallOptions&;

template <class T>
const T& only(const std::vector<T>& list) {
  TORCH_CHECK(list.size() == 1, "Plait takes one tensor for each rank, but got ", list.size());
  return list[0];
}

bool are_equal(const std::vector<std::size_t>& counts) {
  return std::ranges::count(counts, counts[0]) == std::ssize(counts);
}

std::ptrdiff_t blocks(int count, ConstBuffer block) {
  return count * static_cast<std::ptrdiff_t>(block.count);
}

/// The elements that go to, or come from, each rank. No `rows` means equal parts.
std::vector<std::size_t> counts_of_rows(const at::Tensor& tensor, ConstBuffer elements,
                                        Backend::Sizes rows, int ranks) {
  TORCH_CHECK(tensor.dim() > 0, "all_to_all_single needs tensors with at least one dimension");
  const std::int64_t all = tensor.size(0);
  if (rows.empty()) rows.assign(ranks, all / ranks);
  TORCH_CHECK(std::ssize(rows) == ranks && std::ranges::min(rows) >= 0 &&
                  std::reduce(rows.begin(), rows.end()) == all,
              "the split sizes ", at::IntArrayRef(rows), " do not divide ", all, " rows among ",
              ranks, " ranks");
  std::vector<std::size_t> counts;
  counts.reserve(ranks);
  for (const std::int64_t part : rows)
    counts.push_back(part == 0 ? 0 : elements.count / all * part);
  return counts;
}

/// One call of a coalesced operation.
struct Part {
  ConstBuffer input;
  Buffer output;
  Op op = Op::sum;
};
using Parts = c10::SmallVector<Part, 1>;

/// In torch's words, and before any part of a coalesced operation is queued.
void check_one_dtype(const at::Tensor& output, const at::Tensor& input) {
  TORCH_CHECK(output.scalar_type() == input.scalar_type(), "the input is of ", input.scalar_type(),
              ", but the output of ", output.scalar_type());
}

void check_paired(const Tensors& outputs, const Tensors& inputs) {
  TORCH_CHECK(outputs.size() == inputs.size(), "there are ", inputs.size(), " inputs, but ",
              outputs.size(), " outputs");
  for (std::size_t i = 0; i < inputs.size(); ++i) check_one_dtype(outputs[i], inputs[i]);
}

}  // namespace

c10::intrusive_ptr<Work> Backend::begin(OpType type, const char* title, const Tensors& inputs,
                                        Tensors results) {
  auto work = c10::make_intrusive<Work>(rank_, type, title, inputs, std::move(results));
  work->number = ++operations_;
  return work;
}

CallOptions Backend::how_long(std::chrono::milliseconds timeout) const {
  if (timeout == c10d::kUnsetTimeout) timeout = timeout_;
  return std::max(timeout, std::chrono::milliseconds(1));
}

CudaStream Backend::mark_call(Work& work, c10::Device device) {
  if (!device.is_cuda()) return {};
  card_ = device.index();
  work.mark_call(device);
  return current_stream_of(device);
}

template <class Start>
Result Backend::launch(c10::intrusive_ptr<Work> work, Start start) {
  try {
    work->end_with(start(), threads_);
  } catch (const Error& error) {
    const std::exception_ptr interrupt = raised_by_signal_handler();
    // Calls that were queued before the one that threw may still use the tensors.
    work->fail_with(group_.record(), threads_, error);
    if (interrupt) std::rethrow_exception(interrupt);
    if (error.kind() == ErrorKind::invalid_argument) std::rethrow_exception(for_torch(error));
  }
  return work;
}

template <class Wishes, class Make>
Result Backend::run(c10::intrusive_ptr<Work> work, const Wishes& options, Make make) {
  Copies& in = work->staging.copies_in;
  Copies& back = work->staging.copies_back;
  const auto with_copies = [&](Communicator& group, How how) {
    // This thread copies in one piece, which all of torch's threads can share, and for which it
    // need not wait on a card.
    if (!in.are_made() && !group_.queue_if_busy(how, [&in] { return in.step(); })) in.make_all();
    Event last = make(group, how);
    if (back.are_made()) return last;
    return group_.after_call(how, [&back, queued = options.asyncOp] {
      if (!queued) back.make_all();
      return back.step();
    });
  };
  CallOptions when = how_long(options.timeout);
  when.after = mark_call(*work, work->staging.device());
  return launch(std::move(work),
                [&] { return group_.collective(options.asyncOp, when, with_copies); });
}

void Backend::check_one_for_each_rank(const Tensors& list) const {
  TORCH_CHECK(std::ssize(list) == size_, "the list has ", list.size(),
              " tensors, but the group has ", size_, " ranks");
}

Result Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  auto work = begin(OpType::BROADCAST, "plait:broadcast", tensors, tensors);
  const int root = static_cast<int>(options.rootRank);
  const ConstBuffer data =
      root == rank_ ? work->staging.read(only(tensors)) : work->staging.write(only(tensors));
  return run(work, options, [&](Communicator& group, How how) {
    return group.broadcast(
        {const_cast<void*>(data.data), data.count, data.type, data.foreign, data.device}, root,
        how);
  });
}

Result Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  if (only(tensors).is_sparse()) return allreduce_sparse(tensors, options);
  return all_reduce(begin(OpType::ALLREDUCE, "plait:all_reduce", tensors, tensors), tensors,
                    options);
}

Result Backend::allreduce_coalesced(Tensors& tensors,
                                    const c10d::AllreduceCoalescedOptions& options) {
  return all_reduce(begin(OpType::ALLREDUCE_COALESCED, "plait:all_reduce", tensors, tensors),
                    tensors, options);
}

Result Backend::all_reduce(c10::intrusive_ptr<Work> work, const Tensors& tensors,
                           const c10d::AllreduceOptions& options) {
  c10::SmallVector<Reduction, 1> reductions;
  for (const at::Tensor& tensor : tensors)
    reductions.emplace_back(options.reduceOp, tensor.scalar_type());
  c10::SmallVector<Buffer, 1> buffers;
  if (tensors.size() == 1) {
    buffers.push_back(work->staging.update(tensors[0], reductions[0]));
  } else {
    for (const Buffer data : work->staging.update_each(tensors, reductions))
      buffers.push_back(data);
  }
  return run(std::move(work), options, [&](Communicator& group, How how) {
    Event last;
    for (std::size_t i = 0; i < buffers.size(); ++i)
      last = group.all_reduce(buffers[i], buffers[i], reductions[i].op, how);
    return last;
  });
}

Result Backend::allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) {
  const at::Tensor& tensor = only(tensors);
  const Reduction reduction(options.reduceOp, tensor.scalar_type());
  TORCH_CHECK(tensor.is_sparse() && (tensor.is_cpu() || tensor.is_cuda()),
              "this takes a sparse COO tensor on the CPU or a CUDA card");
  TORCH_CHECK(reduction.op == Op::sum ||
                  (reduction.op == Op::avg && !c10::isIntegralType(tensor.scalar_type(), true)),
              "sparse tensors take SUM, and if they are of floats also AVG and PREMUL_SUM");
  auto work = begin(OpType::_ALLREDUCE_SPARSE, "plait:sparse_all_reduce", tensors, tensors);
  CallOptions when = how_long(options.timeout);
  when.after = current_stream_of(tensor.device());
  return launch(work, [&] {
    return group_.collective(false, when, [&](Communicator& group, How how) {
      group_.await_queued();
      all_reduce_sparse(group, tensor, reduction, how);
      mark_call(*work, tensor.device());
      return Event();
    });
  });
}

Result Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  auto work = begin(OpType::REDUCE, "plait:reduce", tensors, tensors);
  const at::Tensor& tensor = only(tensors);
  const Reduction reduction(options.reduceOp, tensor.scalar_type());
  const int root = static_cast<int>(options.rootRank);
  const Buffer output = root == rank_ ? work->staging.update(tensor, reduction) : Buffer();
  const ConstBuffer input = root == rank_ ? output : work->staging.read(tensor, reduction);
  return run(work, options, [&](Communicator& group, How how) {
    return group.reduce(input, output, reduction.op, root, how);
  });
}

Result Backend::allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) {
  check_one_for_each_rank(only(outputs));
  auto work = begin(OpType::ALLGATHER, "plait:all_gather", inputs, outputs[0]);
  const ConstBuffer input = work->staging.read(only(inputs));
  const Buffer output = work->staging.write_all(outputs[0]);
  const std::vector counts = counts_of(outputs[0]);
  return run(work, options, [&](Communicator& group, How how) {
    return are_equal(counts) ? group.all_gather(input, output, how)
                             : group.all_gather_v(input, output, {counts}, how);
  });
}

Result Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                const c10d::AllgatherOptions& options) {
  Tensors outputs{output};
  Tensors inputs{input};
  return allgather_into_tensor_coalesced(outputs, inputs, options);
}

Result Backend::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                const c10d::AllgatherOptions& options) {
  check_paired(outputs, inputs);
  auto work = begin(OpType::_ALLGATHER_BASE, "plait:all_gather", inputs, outputs);
  Parts parts;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ConstBuffer input = work->staging.read(inputs[i]);
    const Buffer output = work->staging.write(outputs[i]);
    parts.push_back({work->staging.apart(input, output, blocks(rank_, input)), output});
  }
  return run(work, options, [&](Communicator& group, How how) {
    Event last;
    for (const Part& part : parts) last = group.all_gather(part.input, part.output, how);
    return last;
  });
}

Result Backend::allgather_coalesced(Lists& outputs, Tensors& inputs,
                                    const c10d::AllgatherOptions& options) {
  TORCH_CHECK(std::ssize(outputs) == size_ && !inputs.empty(),
              "all_gather_coalesced needs at least one input, and a list of outputs for each of ",
              size_, " ranks");
  Tensors all;
  for (const Tensors& of_rank : outputs) {
    check_paired(of_rank, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      TORCH_CHECK(of_rank[i].sizes() == inputs[i].sizes(), "input ", i, " has the shape ",
                  inputs[i].sizes(), ", but an output for it has ", of_rank[i].sizes());
    }
    all.insert(all.end(), of_rank.begin(), of_rank.end());
  }
  auto work = begin(OpType::ALLGATHER_COALESCED, "plait:all_gather", inputs, all);
  const ConstBuffer input = work->staging.read_all(inputs);
  const Buffer output = work->staging.write_all(all);
  return run(work, options,
             [&](Communicator& group, How how) { return group.all_gather(input, output, how); });
}

Result Backend::gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) {
  const int root = static_cast<int>(options.rootRank);
  auto work =
      begin(OpType::GATHER, "plait:gather", inputs, root == rank_ ? only(outputs) : Tensors());
  const ConstBuffer input = work->staging.read(only(inputs));
  Buffer output;
  if (root == rank_) {
    check_one_for_each_rank(outputs[0]);
    TORCH_CHECK(are_equal(counts_of(outputs[0])), "gather needs outputs of one size");
    output = work->staging.write_all(outputs[0]);
  }
  return run(work, options,
             [&](Communicator& group, How how) { return group.gather(input, output, root, how); });
}

Result Backend::gather_into_tensor(at::Tensor& output, at::Tensor& input,
                                   const c10d::GatherOptions& options) {
  const int root = static_cast<int>(options.rootRank);
  if (root == rank_) check_one_dtype(output, input);
  auto work = begin(OpType::GATHER, "plait:gather", {input}, {output});
  const Buffer all = root == rank_ ? work->staging.write(output) : Buffer();
  const ConstBuffer read = work->staging.read(input);
  const ConstBuffer own = work->staging.apart(read, all, blocks(rank_, read));
  return run(work, options,
             [&](Communicator& group, How how) { return group.gather(own, all, root, how); });
}

Result Backend::scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) {
  const int root = static_cast<int>(options.rootRank);
  auto work =
      begin(OpType::SCATTER, "plait:scatter", root == rank_ ? only(inputs) : Tensors(), outputs);
  ConstBuffer input;
  if (root == rank_) {
    check_one_for_each_rank(inputs[0]);
    TORCH_CHECK(are_equal(counts_of(inputs[0])), "scatter needs inputs of one size");
    input = work->staging.read_all(inputs[0]);
  }
  const Buffer output = work->staging.write(only(outputs));
  return run(work, options,
             [&](Communicator& group, How how) { return group.scatter(input, output, root, how); });
}

Result Backend::reduce_scatter(Tensors& outputs, Lists& inputs,
                               const c10d::ReduceScatterOptions& options) {
  check_one_for_each_rank(only(inputs));
  auto work = begin(OpType::REDUCE_SCATTER, "plait:reduce_scatter", inputs[0], outputs);
  const Reduction reduction(options.reduceOp, only(outputs).scalar_type());
  const ConstBuffer input = work->staging.read_all(inputs[0], reduction);
  const Buffer output = work->staging.write(outputs[0]);
  const std::vector counts = counts_of(inputs[0]);
  return run(work, options, [&](Communicator& group, How how) {
    return are_equal(counts) ? group.reduce_scatter(input, output, reduction.op, how)
                             : group.reduce_scatter_v(input, {counts}, output, reduction.op, how);
  });
}

Result Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                     const c10d::ReduceScatterOptions& options) {
  Tensors outputs{output};
  Tensors inputs{input};
  return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

Result Backend::reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                const c10d::ReduceScatterOptions& options) {
  check_paired(outputs, inputs);
  auto work = begin(OpType::_REDUCE_SCATTER_BASE, "plait:reduce_scatter", inputs, outputs);
  Parts parts;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Reduction reduction(options.reduceOp, inputs[i].scalar_type());
    const ConstBuffer input = work->staging.read(inputs[i], reduction);
    const Buffer output = work->staging.write(outputs[i]);
    parts.push_back(
        {work->staging.apart(input, output, -blocks(rank_, output)), output, reduction.op});
  }
  return run(work, options, [&](Communicator& group, How how) {
    Event last;
    for (const Part& part : parts)
      last = group.reduce_scatter(part.input, part.output, part.op, how);
    return last;
  });
}

// Always the uneven form, since one rank may spell out the equal parts that another leaves empty.
Result Backend::alltoall_base(at::Tensor& output, at::Tensor& input, Sizes& output_rows,
                              Sizes& input_rows, const c10d::AllToAllOptions& options) {
  check_one_dtype(output, input);
  auto work = begin(OpType::ALLTOALL_BASE, "plait:all_to_all", {input}, {output});
  const Buffer to = work->staging.write(output);
  const ConstBuffer from =
      work->staging.apart(work->staging.read(input), to, Staging::never_in_place);
  const std::vector sent = counts_of_rows(input, from, input_rows, size_);
  const std::vector received = counts_of_rows(output, to, output_rows, size_);
  return run(work, options, [&](Communicator& group, How how) {
    return group.all_to_all_v(from, {sent}, to, {received}, how);
  });
}

Result Backend::alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) {
  check_one_for_each_rank(inputs);
  check_one_for_each_rank(outputs);
  auto work = begin(OpType::ALLTOALL, "plait:all_to_all", inputs, outputs);
  const ConstBuffer from = work->staging.read_all(inputs);
  const Buffer to = work->staging.write_all(outputs);
  const std::vector sent = counts_of(inputs);
  const std::vector received = counts_of(outputs);
  return run(work, options, [&](Communicator& group, How how) {
    return group.all_to_all_v(from, {sent}, to, {received}, how);
  });
}

// As with NCCL, a rank that uses a card comes to it when its current stream has.
Result Backend::barrier(const c10d::BarrierOptions& options) {
  auto work = begin(OpType::BARRIER, "plait:barrier", {}, {});
  const std::optional<c10::Device> bound = getBoundDeviceId();
  c10::DeviceIndex card = bound && bound->is_cuda() ? bound->index() : card_.load();
  if (!options.device_ids.empty() && at::hasCUDA())
    card = static_cast<c10::DeviceIndex>(options.device_ids[0]);
  const CallPoint* point = card < 0 ? nullptr : &work->mark_call({at::kCUDA, card});
  return run(work, options, [&](Communicator& group, How how) {
    // Not `before_call`, which would have this thread wait even if the barrier is queued.
    if (point != nullptr) group_.after_call(how, [point] { return point->is_reached(); });
    return group.barrier(how);
  });
}

void Backend::check_tag(int tag) {
  // Plait would take -1 for `any_tag`, which torch does not have.
  TORCH_CHECK(tag >= 0, "the tag is ", tag, ", but must not be negative");
  TORCH_CHECK(tag != roll_call_tag, "the tag ", tag,
              " belongs to monitored_barrier; use a lower one");
}

Result Backend::send(Tensors& tensors, int destination, int tag) {
  check_tag(tag);
  return start_send(tensors, destination, tag, timeout_);
}

Result Backend::recv(Tensors& tensors, int source, int tag) {
  check_tag(tag);
  return start_receive(tensors, source, tag, timeout_);
}

Result Backend::start_send(const Tensors& tensors, int destination, int tag,
                           std::chrono::milliseconds timeout) {
  auto work = begin(OpType::SEND, "plait:send", tensors, tensors);
  const ConstBuffer data = work->staging.read(only(tensors));
  work->staging.copies_in.make_all();
  work->timeout_of_wait = *how_long(timeout).timeout;
  const CudaStream after = mark_call(*work, work->staging.device());
  return launch(work, [&] {
    return group_.transfer([&](Communicator& group) {
      return group.start_send(data, destination, tag, forever, after);
    });
  });
}

Result Backend::start_receive(const Tensors& tensors, int source, int tag,
                              std::chrono::milliseconds timeout) {
  auto work = source == any_rank
                  ? begin(OpType::RECVANYSOURCE, "plait:recvAnySource", tensors, tensors)
                  : begin(OpType::RECV, "plait:recv", tensors, tensors);
  // A message may be shorter than its tensor, whose rest then stays as it is.
  const Buffer data = work->staging.update(only(tensors));
  work->staging.copies_in.make_all();
  work->timeout_of_wait = *how_long(timeout).timeout;
  const CudaStream after = mark_call(*work, work->staging.device());
  return launch(work, [&] {
    return group_.transfer([&](Communicator& group) {
      return group.start_receive(data, source, tag, &work->received, forever, after);
    });
  });
}

}  // namespace plait::pytorch
