#include "apps/library/runtime_core.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "apps/library/parts.hpp"
#include "apps/library/tracing.hpp"
#include "bus/recording/recorder.hpp"
#include "bus/recording/recording_path.hpp"
#include "interfaces/host/text.hpp"
#include "platform/net/sockets.hpp"
#include "platform/os/hardware.hpp"
#include "platform/os/standard_error_log.hpp"
#include "platform/os/variables.hpp"

namespace plait {
namespace {

int count_threads(const RuntimeOptions& options, const DeviceProfile& profile) {
  constexpr int most_threads = 4096;
  // A collective runs on one thread, and a host often has a rank for each core. Graphs start more.
  constexpr int most_by_default = 4;
  if (options.device_threads < 0 || options.device_threads > most_threads) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("device_threads is {}; give 1 to {}, or 0 for automatic",
                            options.device_threads, most_threads));
  }
  if (options.lend_thread && !options.device_cpus.empty()) {
    throw Error(ErrorKind::invalid_argument,
                "Plait does not pin threads that are lent; give lend_thread or device_cpus");
  }
  if (options.device_threads > 0) return options.device_threads;
  if (options.lend_thread) return 1;
  return options.device_cpus.empty() ? std::min(profile.cores, most_by_default)
                                     : static_cast<int>(options.device_cpus.size());
}

std::string read_socket_directory() {
  std::string directory = variable("PLAIT_SOCKET_DIR").value_or("");
  if (std::error_code error;
      !directory.empty() && !std::filesystem::is_directory(directory, error)) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("PLAIT_SOCKET_DIR is \"{}\", which is no directory", directory));
  }
  return directory;
}

}  // namespace

RuntimeCore::RuntimeCore(const RuntimeOptions& options)
    : is_interrupted_(options.is_interrupted),
      log_(options.log ? options.log
                       : standard_error_log(lower_case(variable("PLAIT_LOG").value_or("off")))),
      registry_(parts_for(options)),
      socket_directory_(read_socket_directory()),
      profile_(probe_hardware()),
      tracer_(open_tracer(options)),
      threads_(count_threads(options, profile_),
               options.device_threads == 0 && options.device_cpus.empty() ? profile_.cores : 0,
               options.device_cpus, options.lend_thread),
      devices_(registry_, threads_, profile_),
      network_(system_network(threads_.reactor(), socket_directory_)),
      bus_({.device = devices_[DeviceId::cpu],
            .devices = devices_,
            .scheduler = threads_,
            .tracer = tracer_.get(),
            .heap = *heap_,
            .network = *network_,
            .handles = handles_,
            .log = log_,
            .registry = registry_},
           make_taps(options)) {
  for (const std::string& origin : registry_.origins()) log_.info("extended by " + origin);
}

std::vector<Tap> RuntimeCore::make_taps(const RuntimeOptions& options) {
  std::vector<Tap> taps;
  if (const std::string path = own_recording_path(options.record); !path.empty())
    taps.push_back(make_recorder(path, handles_, log_));
  if (tracer_) taps.push_back(trace_bus(*tracer_));
  return taps;
}

bool RuntimeCore::is_interrupted() const {
  threads_.reactor()->check();
  return is_interrupted_ && !threads_.is_current_thread() && is_interrupted_();
}

void RuntimeCore::check_interrupt() const {
  if (is_interrupted()) throw Error(ErrorKind::aborted, "the wait for other ranks was interrupted");
}

void RuntimeCore::stop() {
  threads_.stop();
  bus_.stop();
  handles_.clear();
  if (tracer_) tracer_->flush();
}

detail::RuntimeLease::~RuntimeLease() {
  if (!core_->birthplace.is_here()) {
    leave_to_parent(std::move(core_));
  } else if (core_->threads().is_current_thread()) {
    // A callback has dropped the last handle, and a thread cannot wait for itself.
    std::thread([core = core_] { core->stop(); }).detach();
  } else {
    core_->stop();
  }
}

}  // namespace plait
