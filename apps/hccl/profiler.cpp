#include "apps/hccl/profiler.hpp"

#include <cstring>
#include <filesystem>
#include <optional>
#include <span>

#include "acl/acl_prof.h"
#include "apps/hccl/devices.hpp"
#include "plait/trace.hpp"

namespace plait::hccl {

constinit std::atomic<int> profiler_starts = 0;

namespace {

/// What an `aclprofConfig` stands for.
struct ProfilerConfig {
  static constexpr const char* handle_name = "config";
  static constexpr std::uint8_t handle_mark = 0x9f;
};

constinit HandleTable<ProfilerConfig> profiler_configs;

struct Profiler {
  /// Also for changing `profiler_starts`.
  std::mutex mutex;
  int initializations = 0;
  std::string folder;
  std::optional<Trace> trace;
};

/// Never destroyed, since other threads may go on during `exit`.
Profiler& profiler() {
  static auto* const state = new Profiler;
  return *state;
}

std::optional<Trace> current_trace() {
  const std::scoped_lock lock(profiler().mutex);
  return profiler().trace;
}

void* handle_of(const aclprofConfig* config) { return const_cast<aclprofConfig*>(config); }

}  // namespace

Event profiled(const char* function, const Rank& rank, Stream& stream,
               const std::function<Event()>& call) {
  const std::optional<Trace> trace = current_trace();
  if (!trace) return call();
  const auto begin = std::make_shared<Trace::Time>();
  stream.run([begin] {
    *begin = std::chrono::steady_clock::now();
    return true;
  });
  call();
  return stream.run([=, track = fmt::format("{}, rank {}", rank.name, rank.id)] {
    trace->add(track, function, *begin, std::chrono::steady_clock::now());
    return true;
  });
}

}  // namespace plait::hccl

using namespace plait::hccl;

aclError aclprofInit(const char* folder, size_t length) {
  return as_acl_call(__func__, [&] {
    const std::string name(folder, ::strnlen(non_null(folder, "folder"), length));
    require(!name.empty(), "the folder's name is empty");
    Profiler& state = profiler();
    const std::scoped_lock lock(state.mutex);
    if (!state.trace) {
      std::filesystem::create_directories(name);
      state.trace.emplace(name + "/trace.json");
      state.folder = name;
    }
    require(name == state.folder, "the profiler writes to \"{}\"; call aclprofFinalize first",
            state.folder);
    ++state.initializations;
  });
}

aclError aclprofFinalize() {
  return as_acl_call(__func__, [] {
    Profiler& state = profiler();
    const std::scoped_lock lock(state.mutex);
    require(state.trace.has_value(), "aclprofInit has not been called");
    if (--state.initializations > 0) return;
    profiler_starts = 0;
    std::exchange(state.trace, std::nullopt)->flush();
  });
}

aclprofConfig* aclprofCreateConfig(const uint32_t* devices, uint32_t count,
                                   aclprofAicoreMetrics /*metrics*/,
                                   const aclprofAicoreEvents* /*events*/, uint64_t /*switches*/) {
  void* handle = nullptr;
  as_acl_call(__func__, [&] {
    if (count != 0) non_null(devices, "devices");
    for (const std::uint32_t device : std::span(devices, count))
      check_device(static_cast<std::int32_t>(device));
    handle = profiler_configs.add(std::make_unique<ProfilerConfig>());
  });
  return static_cast<aclprofConfig*>(handle);
}

aclError aclprofDestroyConfig(const aclprofConfig* config) {
  return as_acl_call(__func__, [&] { profiler_configs.remove(handle_of(config)); });
}

aclError aclprofStart(const aclprofConfig* config) {
  return as_acl_call(__func__, [&] {
    profiler_configs.get(handle_of(config));
    const std::scoped_lock lock(profiler().mutex);
    require(profiler().trace.has_value(), "there is no file to write to; call aclprofInit first");
    ++profiler_starts;
  });
}

aclError aclprofStop(const aclprofConfig* config) {
  return as_acl_call(__func__, [&] {
    profiler_configs.get(handle_of(config));
    const std::scoped_lock lock(profiler().mutex);
    require(profiler_starts > 0, "the profiler has not been started");
    --profiler_starts;
  });
}
