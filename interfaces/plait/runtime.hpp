#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plait/buffer.hpp"
#include "plait/export.hpp"

namespace plait {

namespace detail {
struct Access;
class RuntimeLease;
}  // namespace detail

class Registry;

/// Adds or replaces parts of a runtime. `plait::extension` of <plait/plugin.hpp> makes one.
///
/// Thread safety: a plain value.
struct Extension {
  std::string interface_version;
  std::function<void(Registry&)> change;
};

enum class LogLevel : std::uint8_t { info, warn };

/// Thread safety: a plain value.
struct RuntimeOptions {
  /// The threads that serve actors and streams. 0 chooses from the affinity mask and CPU quota.
  int device_threads = 0;
  /// Asked several times a second, on a thread of the host that waits for other ranks. If it says
  /// yes, the group is aborted and the wait throws. This is how a host lets Ctrl-C in.
  std::function<bool()> is_interrupted = {};

  /// The CPUs that the device threads are pinned to, in turn. By default there is then a thread for
  /// each.
  std::vector<int> device_cpus = {};
  /// With this the runtime starts no thread. It hands over `device_threads` functions, by default
  /// one, and the host runs each on a thread of its own. They return when the runtime stops.
  std::function<void(std::function<void()> serve)> lend_thread = {};

  /// Gets every diagnostic, whatever `PLAIT_LOG` says, from several threads at once. It must not
  /// call Plait.
  std::function<void(LogLevel, std::string_view)> log = {};
  /// Files for the job's trace and for the bus's messages; by default `PLAIT_TRACE` and
  /// `PLAIT_RECORD`.
  std::string trace = {};
  std::string record = {};

  /// Shared objects to load after those of `PLAIT_PLUGINS`. The extensions come last.
  std::vector<std::string> plugins = {};
  std::vector<Extension> extensions = {};
};

/// Where the ranks that use a root token may be.
enum class Reach : std::uint8_t { host, network };

/// Zeroed, page-aligned memory that ranks on the same host read in place, which saves a collective
/// one copy. Copies of this object share the memory; the last one frees it.
///
/// Thread safety: like `std::shared_ptr`.
class SharedMemory {
 public:
  SharedMemory() = default;

  [[nodiscard]] void* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t size() const { return memory_ ? bytes_ : 0; }

  template <class T>
  [[nodiscard]] std::span<T> as() const {
    return {static_cast<T*>(data()), size() / sizeof(T)};
  }

 private:
  friend class Runtime;
  std::shared_ptr<void> memory_;
  std::size_t bytes_ = 0;
};

/// Memory of one of a runtime's devices, which the host may not be able to address. Its contents
/// are undefined at first. Copies of this object share the memory; the last one frees it.
///
/// Thread safety: like `std::shared_ptr`.
class PLAIT_API DeviceMemory {
 public:
  DeviceMemory() = default;

  [[nodiscard]] void* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t size() const { return memory_ ? bytes_ : 0; }
  [[nodiscard]] DeviceId device() const { return device_; }

  /// `count` elements from element `first`; by default, all that follow. Throws if they do not fit.
  [[nodiscard]] Buffer buffer(DataType type, std::size_t first = 0,
                              std::optional<std::size_t> count = {}) const;

 private:
  friend class Runtime;
  std::shared_ptr<void> memory_;
  std::size_t bytes_ = 0;
  DeviceId device_ = DeviceId::cpu;
};

/// Plait's actors and their threads. A process may have several runtimes, and one runtime may serve
/// several ranks. Copies are handles to the same runtime, which stops when the last handle,
/// communicator and stream are gone.
///
/// Thread safety: any method, from any thread, at any time.
class PLAIT_API Runtime {
 public:
  explicit Runtime(const RuntimeOptions& options = {});

  /// Memory for the no-copy path of this runtime's communicators.
  [[nodiscard]] SharedMemory allocate(std::size_t bytes) const;

  /// The names of its devices, by `DeviceId`.
  [[nodiscard]] std::vector<std::string> devices() const;
  /// For this runtime's calls only.
  [[nodiscard]] DeviceMemory allocate_on(std::string_view device, std::size_t bytes) const;
  /// Copies to, from or within a device, and returns when that is done. The buffers have the same
  /// type and count, and do not overlap.
  void copy(ConstBuffer from, Buffer to) const;
  /// Waits for a CUDA stream. Throws the first fault, such as a bad index, of the graphs and
  /// kernels that were launched and have ended.
  void synchronize(CudaStream stream) const;
  /// Refuses a buffer that is not in its device's memory, as far as the device can tell. A runtime
  /// has one CUDA card: that of the first buffer which it sees, or else the caller's current one.
  void check(ConstBuffer buffer) const;

  /// Opens a meeting point for one communicator and returns a line of text that names it. Hand the
  /// text to every rank, for `Communicator::from_token`, and keep this runtime until they have met.
  /// The text holds the job's secret.
  [[nodiscard]] std::string create_root_token(Reach reach = Reach::host) const;

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::RuntimeLease> lease_;
};

/// Plait's version, such as "0.1.0".
PLAIT_API const char* version();

}  // namespace plait
