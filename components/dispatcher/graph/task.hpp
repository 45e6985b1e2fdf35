#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "interfaces/host/resumable.hpp"
#include "plait/buffer.hpp"
#include "plait/error.hpp"

namespace plait {

struct Pace;

/// Of a dispatch or a combine: its inputs after the first, and then its outputs after the first.
using OtherOperands = std::array<Buffer, 2>;

/// A task's state in one run of its graph, and then in another. One thread at a time uses it. Once
/// it has thrown, nothing writes its buffers any more.
class TaskRun : public Resumable {
 public:
  /// Takes its place among its communicator's calls, on the thread that gives those. It is for all
  /// tasks of a run, in the order of the program; and on a stream, before the run begins. Without
  /// `on_stream` the run is a blocking one, which a closing communicator waits for only briefly,
  /// since `exit` may have stopped its thread.
  virtual void submit(std::size_t input_count, std::size_t output_count, bool in_place,
                      DeviceId device, bool on_stream) = 0;

  /// Before `start`, if the task has any.
  virtual void set_other_operands(const OtherOperands& /*others*/) {}

  /// When its input is ready, and the task before it on its stream is done. Steps follow. The
  /// buffers are as they were submitted: the same if in place, and otherwise apart.
  virtual void start(ConstBuffer input, Buffer output) = 0;

  /// Once, if its task has `paced_parts`: all its calls go by this.
  virtual void follow(Pace& /*pace*/) {}

  /// The run has failed, so this task will not end, or never begin. Its peers must not wait for it.
  virtual void abandon(const Error& cause) noexcept = 0;
};

/// What all runs of a graph share of one of its tasks. Thread-safe.
class GraphTask {
 public:
  virtual ~GraphTask() = default;

  /// The task must outlive it.
  [[nodiscard]] virtual std::unique_ptr<TaskRun> make_run() const = 0;

  /// Throws if its communicator is gone, as `submit` would. A run that asks all its tasks first can
  /// be refused with no group failing.
  virtual void check_usable() const {}

  /// Refuses an input with this extent on its first axis, if the task cannot take it.
  virtual void check_rows(std::int64_t /*rows*/) const {}

  /// Whether this rank's result is its own input. Unless the task is in place, whoever runs it must
  /// copy the input to the output, and before `start`, since a broadcast sends from there.
  [[nodiscard]] virtual bool keeps_own_input() const { return false; }

  /// As of an `Executable`. Unless it is 0, the task can run beside its bands.
  [[nodiscard]] virtual std::uint32_t paced_parts() const { return 0; }
};

}  // namespace plait
