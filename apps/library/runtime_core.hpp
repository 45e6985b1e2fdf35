#pragma once

#include <memory>
#include <string_view>

#include "bus/bus.hpp"
#include "interfaces/host/tracer.hpp"
#include "interfaces/stream/host.hpp"
#include "plait/communicator.hpp"
#include "plait/runtime.hpp"
#include "platform/os/shared_heap.hpp"
#include "platform/threads/device_threads.hpp"

namespace plait {

/// All the parts of a runtime, wired together. After `stop` it is inert, and may die on any thread.
class RuntimeCore final : public StreamHost {
 public:
  explicit RuntimeCore(const RuntimeOptions& options);
  ~RuntimeCore() override { stop(); }

  void stop();

  /// Blocks for the answer, and throws if it is a failure.
  template <class Request, class Fill>
  Payload ask(std::string_view actor, Fill fill, Milliseconds timeout = answer_time) {
    return bus_.ask_and_wait(actor, Payload::make<Request>(fill), timeout);
  }

  /// For an answer that depends on other ranks. `check` runs now and then, and throws to give up.
  template <class Request, class Fill>
  Payload ask_patiently(std::string_view actor, Fill fill, const std::function<void()>& check) {
    return bus_.ask_and_wait(actor, Payload::make<Request>(fill), forever, [&] {
      check();
      check_interrupt();
    });
  }

  /// Asks the host, unless this is a device thread. Throws if the runtime can no longer wait.
  [[nodiscard]] bool is_interrupted() const override;
  /// Throws if it says yes.
  void check_interrupt() const;

  /// Wants no answer.
  template <class Request, class Fill>
  void tell(std::string_view actor, Fill fill) {
    bus_.ask(actor, Payload::make<Request>(fill));
  }

  DeviceThreads& threads() { return threads_; }
  /// The `cpu` device.
  Device& device() { return bus_.services().device; }
  Devices& devices() { return devices_; }
  /// Null unless the job is traced.
  Tracer* tracer() { return tracer_.get(); }
  Heap& heap() { return *heap_; }
  Network& network() { return *network_; }
  [[nodiscard]] const std::string& socket_directory() const { return socket_directory_; }
  Handles& handles() { return handles_; }
  Bus& bus() { return bus_; }
  [[nodiscard]] const Registry& registry() const { return registry_; }

  Birthplace birthplace;

 private:
  /// For requests that wait for no peer. Only a faulty actor takes this long.
  static constexpr Milliseconds answer_time{120'000};

  std::vector<Tap> make_taps(const RuntimeOptions& options);

  std::function<bool()> is_interrupted_;
  Log log_;
  Registry registry_;
  std::string socket_directory_;
  DeviceProfile profile_;
  std::unique_ptr<Tracer> tracer_;
  DeviceThreads threads_;
  std::shared_ptr<SharedHeap> heap_ = std::make_shared<SharedHeap>();
  Devices devices_;
  std::unique_ptr<Network> network_;
  Handles handles_;
  Bus bus_;
};

namespace detail {

/// Keeps a runtime running. The host's handles hold it; the work that they queue holds only the
/// core.
class RuntimeLease {
 public:
  explicit RuntimeLease(std::shared_ptr<RuntimeCore> core) : core_(std::move(core)) {}
  RuntimeLease(const RuntimeLease&) = delete;
  RuntimeLease& operator=(const RuntimeLease&) = delete;
  ~RuntimeLease();

  [[nodiscard]] const std::shared_ptr<RuntimeCore>& core() const { return core_; }

 private:
  std::shared_ptr<RuntimeCore> core_;
};

}  // namespace detail
}  // namespace plait
