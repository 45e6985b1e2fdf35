subdir('kernels')

platform_lib = static_library(
  'plait_platform',
  'addresses.cpp',
  'authentication.cpp',
  'cpu_device.cpp',
  'device_threads.cpp',
  'hardware.cpp',
  'log.cpp',
  'memory.cpp',
  'packet_socket.cpp',
  'random.cpp',
  'reactor.cpp',
  'read_file.cpp',
  'resting_jobs.cpp',
  'shared_heap.cpp',
  'sockets.cpp',
  'system_error.cpp',
  'system_socket.cpp',
  'variables.cpp',
  dependencies: [interfaces_dep, kernels_dep, asio_dep, hwloc_dep, sodium_dep, spdlog_dep],
)
platform_dep = declare_dependency(link_with: platform_lib, dependencies: [interfaces_dep, kernels_dep])
