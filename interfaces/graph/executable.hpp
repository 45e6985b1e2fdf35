#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "interfaces/host/resumable.hpp"
#include "plait/buffer.hpp"
#include "plait/error.hpp"
#include "plait/timeline.hpp"

namespace plait {

/// As in `CompileOptions`.
using Team = std::function<void(const std::function<void(int member)>& work)>;

/// One run of a graph, and then another. A repeat allocates nothing. One thread at a time drives
/// it, which steps the collectives and may work on tiles too. A step throws only once all work has
/// ended.
class GraphRun : public Resumable {
 public:
  /// `Ports` has checked the arguments. The graph's collectives take their places among their
  /// communicators' calls. Then it must be stepped to its end, or abandoned.
  virtual void submit(std::span<const std::int64_t> sizes, std::span<const ConstBuffer> inputs,
                      std::span<const Buffer> outputs, bool on_stream) = 0;

  /// Steps it to its end on this thread, which spins so often before it yields.
  virtual void finish_here(int spins) = 0;

  /// In place of that, as `CompiledGraph::launch` says.
  virtual void launch_on(CudaStream stream, int spins) = 0;

  /// Calls `run`, which submits this and finishes it, and tells what the cores did meanwhile. If
  /// the device cannot tell, it refuses first.
  virtual Timeline measure(const std::function<void()>& run) = 0;

  /// It fails with this cause at its next step, which it needs only if it has had one.
  virtual void abandon(const Error& cause) noexcept = 0;
};

/// A graph whose kernels a device has compiled, and whose collectives are bound. Thread-safe.
class GraphExecutable {
 public:
  virtual ~GraphExecutable() = default;

  /// Waits until the device has compiled all kernels, and throws the first error.
  virtual void await_kernels() const = 0;

  /// Any number may be under way at once. With a team, the device threads do not help, and the team
  /// does in `finish_here`.
  [[nodiscard]] virtual std::unique_ptr<GraphRun> make_run(Team team) const = 0;
};

}  // namespace plait
